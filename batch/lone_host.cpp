#include "batch/lone_host.h"

#include "common/os/files.h"

namespace davit::batch {
namespace {

// The first word after `key` in /proc/PID/status.
std::string status_field(const std::string& status, std::string_view key) {
  for (const std::string& line : split(status, "\n")) {
    const Strings words = split(line, " \t");
    if (words.size() > 1 && words[0] == key) return words[1];
  }
  return "";
}

class LoneHost : public BatchSystem {
 public:
  Result<Job> job(JobId id, const std::string& node) override {
    const std::string status = read_file(fmt::format("/proc/{}/status", number(id))).value_or("");
    const auto user = parse_integer<uid_t>(status_field(status, "Uid:"));
    if (!user ||
        (status_field(status, "State:") == "Z" && status_field(status, "Threads:") == "1")) {
      return fail(ErrorKind::not_found, "there is no process {}", number(id));
    }
    return Job{
        .id = id, .user = *user, .state = Job::State::running, .nodes = {node}, .on_node = true};
  }
  Result<std::vector<Job>> jobs() override { return {}; }
  Result<> requeue(JobId) override { return absent(); }
  Result<> abort(const Job&, const std::string&) override { return absent(); }
  Result<> release(JobId) override { return absent(); }

  Result<Node> node(const std::string&) override { return absent(); }
  Result<std::vector<Node>> nodes() override { return {}; }
  Result<Offer> publish(const std::string&, const Offer& offer) override { return offer; }
  Result<> drain(const std::string&, const std::string&) override { return absent(); }
  Result<> undrain(const std::string&) override { return absent(); }
  Result<Controller> controller() override { return {}; }

 private:
  static Failure absent() { return fail("this host has no batch system"); }
};

}  // namespace

std::unique_ptr<BatchSystem> open_lone_host() { return std::make_unique<LoneHost>(); }

}  // namespace davit::batch
