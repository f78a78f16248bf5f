#include "batch/site_adapter.h"

#include <unistd.h>

#include "batch/site_adapter_output.h"
#include "common/os/subprocess.h"

namespace davit::batch {
namespace {

constexpr Duration kScriptTimeout = 20s;
constexpr int kExitNotFound = 3;
constexpr int kExitUnavailable = 4;

class Script : public BatchSystem {
 public:
  explicit Script(Path script) : script_(std::move(script)) {}

  Result<Job> job(JobId id, const std::string& node) override {
    const Strings lines = TRY(ask({"job", text(id)}));
    if (lines.size() != 1) return fail("the batch script must print one line for a job");
    return parse_job_line(lines[0], node);
  }
  Result<std::vector<Job>> jobs() override {
    std::vector<Job> found;
    for (const std::string& line : TRY(ask({"jobs"}))) {
      Job job = TRY(parse_job_line(line, ""));
      found.push_back(std::move(job));
    }
    return found;
  }
  Result<> requeue(JobId id) override { return tell({"requeue", text(id)}); }
  Result<> abort(const Job& job, const std::string& cause) override {
    return tell({"abort", text(job.id), printable(cause)});
  }
  Result<> release(JobId) override { return {}; }

  Result<Node> node(const std::string& name) override {
    const Strings lines = TRY(ask({"nodes", name}));
    if (lines.empty()) return fail(ErrorKind::not_found, "the batch system has no node {}", name);
    return parse_node_line(lines[0]);
  }
  Result<std::vector<Node>> nodes() override {
    std::vector<Node> found;
    for (const std::string& line : TRY(ask({"nodes"}))) found.push_back(parse_node_line(line));
    return found;
  }
  Result<Offer> publish(const std::string& node, const Offer& offer) override {
    Strings cards;
    for (const auto& [board, count] : offer.cards) {
      cards.push_back(fmt::format("fpga:{}:{}", board, count));
    }
    TRY(tell({"publish", node, merge_features("", offer.features), join(cards, ",")}));
    return Offer{offer.features, offer.cards};
  }
  Result<> drain(const std::string& node, const std::string& reason) override {
    return tell({"drain", node, reason});
  }
  Result<> undrain(const std::string& node) override { return tell({"undrain", node}); }
  Result<Controller> controller() override { return {}; }

 private:
  static std::string text(JobId id) { return std::to_string(number(id)); }

  Result<Strings> ask(Strings words) const {
    const std::string subject = fmt::format("{} {}", script_.native(), words[0]);
    words.insert(words.begin(), script_);
    const auto finished = run_command({words}, now() + kScriptTimeout);
    if (!finished) return fail(ErrorKind::unavailable, "{}: {}", subject, finished.error().message);
    if (const int status = finished->status; status != 0) {
      return fail(status == kExitNotFound      ? ErrorKind::not_found
                  : status == kExitUnavailable ? ErrorKind::unavailable
                                               : ErrorKind::failed,
                  "{} exited with {}: {}", subject, status, printable(trim(finished->err)));
    }
    return split(finished->out, "\r\n");
  }
  Result<> tell(Strings words) const {
    return ask(std::move(words)).map([](const auto&) {});
  }

  Path script_;
};

}  // namespace

Result<std::unique_ptr<BatchSystem>> open_script(const Path& script) {
  if (::access(script.c_str(), X_OK) != 0) return fail_errno("cannot run {}", script.native());
  return std::make_unique<Script>(script);
}

}  // namespace davit::batch
