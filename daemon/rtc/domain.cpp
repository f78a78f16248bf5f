// Finds the node on which a real-time loop runs, and passes requests to its agent. The agent
// decides who may make them.
#include "daemon/domain.h"

#include <future>

namespace davit::manager {
namespace {

struct KnownLoop {
  std::uint32_t job = 0;
  std::string name;
  uid_t uid = 0;
  std::string node;
};

class LoopDomain final : public Domain {
 public:
  std::string name() const override { return "rtc"; }

  Result<> start(const DomainContext& context, CallTable& calls) override {
    context_.emplace(context);
    calls["rtc.list"] = [this](const Call& call) { return list(call); };
    calls["rtc.ask"] = [this](const Call& call) -> Result<Json> {
      const Json request = TRY(call.member<Json>("request"));
      const KnownLoop loop = TRY(choose(call));
      Result<Json> answer = ask(loop, request, call);
      note_steering(loop, request, call, answer);
      return answer;
    };
    return {};
  }

 private:
  std::vector<KnownLoop> loops() const {
    std::vector<KnownLoop> found;
    for (const auto& [node, domain] : context_->statuses()) {
      if (!domain.status.is_object()) continue;
      for (const Json& loop : domain.status.value("loops", Json::array())) {
        found.push_back(
            {loop.value("job", 0U), loop.value("name", ""), loop.value("uid", 0U), node});
      }
    }
    return found;
  }

  static bool may_steer(const Call& call, const KnownLoop& loop) {
    return call.caller.user == loop.uid || call.require_administrator();
  }

  // A number names any job, so that the refusal can say whose it is. Names are each user's own.
  Result<KnownLoop> choose(const Call& call) const {
    const auto wanted = TRY(call.member<std::string>("loop"));
    std::vector<KnownLoop> matches;
    Strings described;
    for (const KnownLoop& loop : loops()) {
      if (wanted == std::to_string(loop.job)) return loop;
      if (!may_steer(call, loop) || (!wanted.empty() && wanted != loop.name)) continue;
      matches.push_back(loop);
      described.push_back(fmt::format("{} ({})", loop.job, loop.name));
    }
    if (matches.size() == 1) return matches[0];
    if (!matches.empty()) {
      return fail(ErrorKind::invalid, "name one loop by its job: {}", join(described, ", "));
    }
    return fail(ErrorKind::not_found,
                "you have no running loop{}; if its job is waiting or loading, squeue shows it",
                wanted.empty() ? "" : fmt::format(R"( "{}")", printable(wanted)));
  }

  Result<Json> ask(const KnownLoop& loop, const Json& request, const Call& call) const {
    return context_->call_agent(
        loop.node,
        {"rtc.ask", {{"job", loop.job}, {"request", request}}, call.caller, call.deadline});
  }

  // Also if it failed, since a loop may act on a request whose answer is lost.
  void note_steering(const KnownLoop& loop, const Json& request, const Call& call,
                     const Result<Json>& answer) const {
    if (call.caller.administrator.empty() || !request.is_object() ||
        request.value("verb", Json()) == "status")
      return;
    context_->note({.level = answer ? log::Level::info : log::Level::warning,
                    .kind = "rtc_steered",
                    .node = loop.node,
                    .job = JobId{loop.job},
                    .actor = call.caller.administrator,
                    .message = fmt::format("asked the loop {}: {}{}", loop.name, to_text(request),
                                           answer ? "" : "; " + answer.error().message)});
  }

  // Side by side, so that one silent node does not hide the others.
  Result<Json> list(Call call) const {
    call.deadline = std::min(call.deadline, now() + 10s);
    std::vector<std::future<Json>> answers;
    for (const KnownLoop& loop : loops()) {
      if (!may_steer(call, loop)) continue;
      answers.push_back(std::async(std::launch::async, [this, loop, &call] {
        const Result<Json> status = ask(loop, {{"verb", "status"}}, call);
        if (status) return *status;
        return Json{{"job", loop.job},
                    {"name", loop.name},
                    {"node", loop.node},
                    {"state", "unknown"},
                    {"reason", status.error().message}};
      }));
    }
    Json all = Json::array();
    for (auto& answer : answers) all.push_back(answer.get());
    return Json{{"loops", all}};
  }

  std::optional<DomainContext> context_;
};

}  // namespace

std::unique_ptr<Domain> make_rtc_domain() { return std::make_unique<LoopDomain>(); }

}  // namespace davit::manager
