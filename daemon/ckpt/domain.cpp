// The manager only starts a migration. The agents store the request with its deadline, and the one
// beside rank 0 requeues the job, so a migration goes on whatever happens to the manager or the
// CLI.
#include "daemon/domain.h"

#include "ckpt/worker/agent_calls.h"
#include "common/text.h"

namespace davit::manager {
namespace {

class CheckpointDomain : public Domain {
 public:
  std::string name() const override { return "ckpt"; }

  Result<> start(const DomainContext& context, CallTable& calls) override {
    context_.emplace(context);
    calls[ckpt::call::kMigrate] = [this](const Call& call) { return migrate(call); };
    calls[ckpt::call::kProgress] = [this](const Call& call) { return progress(call); };
    return {};
  }

 private:
  // Returns why it cannot move, or nothing.
  std::string ask_to_move(const batch::Job& job, const Call& call, std::int64_t timeout_ms) const {
    if (job.script_host.empty()) return "it is interactive";
    if (!job.requeueable) return "it may not be requeued";
    // Only the agent beside rank 0 matters, but nobody here knows which that is.
    const Json body{{"job", number(job.id)}, {"run", job.run}, {"timeout_ms", timeout_ms}};
    std::string obstacle = "it does not use the checkpoint library";
    bool asked = false;
    for (const std::string& node : job.nodes) {
      const auto answer =
          context_->call_agent(node, {ckpt::call::kMove, body, call.caller, now() + 10s});
      asked = asked || (answer && answer->value("asked", false));
      if (!answer) obstacle = fmt::format("{}: {}", node, answer.error().message);
    }
    if (!asked) return obstacle;
    context_->note({.kind = "migration_ordered",
                    .job = job.id,
                    .actor = call.caller.administrator,
                    .message = "asked the job to checkpoint and move"});
    return "";
  }

  Result<Json> migrate(const Call& call) const {
    TRY(call.require_administrator());
    const auto nodes = TRY(call.member<Strings>("nodes"));
    const auto timeout_ms = TRY(call.member<std::int64_t>("timeout_ms"));
    const auto reason = TRY(call.member<std::string>("reason"));
    const Strings warnings = TRY(context_->drain(nodes, reason, call.caller.administrator));

    Json jobs = Json::array();
    for (const batch::Job& job : TRY(context_->batch.jobs())) {
      const bool affected = std::ranges::find_first_of(job.nodes, nodes) != job.nodes.end();
      if (job.state != batch::Job::State::running || !affected) continue;
      jobs.push_back({{"job", number(job.id)},
                      {"run", job.run},
                      {"obstacle", ask_to_move(job, call, timeout_ms)}});
    }
    return Json{{"jobs", jobs}, {"warnings", warnings}};
  }

  Result<Json> progress(const Call& call) const {
    TRY(call.require_administrator());
    const auto run = TRY(call.member<std::uint32_t>("run"));
    const auto job = context_->batch.job(JobId{TRY(call.member<std::uint32_t>("job"))}, "");
    if (!job && job.error().kind != ErrorKind::not_found) return fail(job.error());
    const bool ended = !job || job->state == batch::Job::State::ended;
    return Json{{"state", job && job->run != run ? "requeued" : ended ? "ended" : "running"}};
  }

  std::optional<DomainContext> context_;
};

}  // namespace

std::unique_ptr<Domain> make_ckpt_domain() { return std::make_unique<CheckpointDomain>(); }

}  // namespace davit::manager
