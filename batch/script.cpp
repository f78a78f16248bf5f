#include "batch/script.h"

#include <unistd.h>

#include "batch/gres.h"
#include "common/hostlist.h"
#include "common/subprocess.h"

namespace davit::batch {
namespace {

constexpr Duration kScriptTimeout = 20s;
constexpr int kExitNotFound = 3;
constexpr int kExitUnavailable = 4;

using Record = std::map<std::string, std::string>;

// KEY=VALUE words. The first of a key counts, and a reason runs to the end of its line.
Record parse_record(std::string_view line) {
  constexpr std::string_view kReason = " reason=";
  const std::size_t reason = line.find(kReason);
  Record record;
  if (reason != std::string_view::npos)
    record["reason"] = trim(line.substr(reason + kReason.size()));
  for (const std::string& word : split(line.substr(0, reason), " \t")) {
    const std::size_t equals = word.find('=');
    if (equals != std::string::npos)
      record.emplace(word.substr(0, equals), word.substr(equals + 1));
  }
  return record;
}

Result<Job> job_from(Record record, const std::string& node) {
  using enum Job::State;
  const std::map<std::string, Job::State> states{
      {"pending", pending}, {"running", running}, {"ending", ending}, {"ended", ended}};
  const auto id = parse_integer<std::uint32_t>(record["id"]);
  const auto user = parse_integer<uid_t>(record["uid"]);
  if (!id || !user || !states.contains(record["state"])) {
    return fail("the batch script gave a job without a valid id, uid and state");
  }
  Job job{.id = JobId{*id},
          .run = parse_integer<std::uint32_t>(record["run"]).value_or(0),
          .user = *user,
          .state = states.at(record["state"]),
          .account = record["account"],
          .nodes = expand_hostlist(record["nodes"]).value_or(Strings())};
  job.on_node = contains(job.nodes, node);
  job.wish = {record["fw"], record["modules"], parse_integer<int>(record["cards"]).value_or(0)};
  return job;
}

Node node_from(Record record) {
  const bool busy = record["state"] == "busy";
  const bool drained = record["drained"] == "yes";
  return {.name = printable(record["name"]),
          .state = !drained ? printable(record["state"])
                   : busy   ? "draining"
                            : "drained",
          .down = record["state"] == "down",
          .drained = drained,
          .reason = printable(record["reason"]),
          .offer = {own_features(record["features"]), cards_in(record["cards"])},
          .busy = busy};
}

class Script : public BatchSystem {
 public:
  explicit Script(Path script) : script_(std::move(script)) {}

  Result<Job> job(JobId id, const std::string& node) override {
    const std::vector<Record> records = TRY(ask({"job", text(id)}));
    if (records.size() != 1) return fail("the batch script must print one line for a job");
    return job_from(records[0], node);
  }
  Result<std::vector<Job>> jobs() override {
    std::vector<Job> found;
    for (const Record& record : TRY(ask({"jobs"}))) {
      Job job = TRY(job_from(record, ""));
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
    const std::vector<Record> records = TRY(ask({"nodes", name}));
    if (records.empty()) return fail(ErrorKind::not_found, "the batch system has no node {}", name);
    return node_from(records[0]);
  }
  Result<std::vector<Node>> nodes() override {
    std::vector<Node> found;
    for (const Record& record : TRY(ask({"nodes"}))) found.push_back(node_from(record));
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

  Result<std::vector<Record>> ask(Strings words) const {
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
    std::vector<Record> records;
    for (const std::string& line : split(finished->out, "\r\n"))
      records.push_back(parse_record(line));
    return records;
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
