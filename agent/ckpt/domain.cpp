// The agent starts a job's workers and its scavenger, as the job's user. It never sees their data.
#include "agent/ckpt/job_runs.h"
#include "ckpt/worker/agent_calls.h"

namespace davit::agent {
namespace checkpoints {
namespace {

class CheckpointDomain : public Domain {
 public:
  std::string name() const override { return "ckpt"; }

  Commit read_settings(ConfigTable& root) override {
    Settings settings;
    ConfigTable table = root.table("checkpoints");
    table.read("address", settings.address);
    table.read("scavenge_timeout", settings.scavenge_timeout);
    return [this, settings] { settings_.set(settings); };
  }

  Result<> start(const DomainContext& host, Handlers& handlers) override {
    runs_.emplace(host, settings_).start();
    const auto serve = [&](const char* name, auto answer) {
      handlers.local[name] = [answer](const Call& call, Fd) -> Result<LocalMessage> {
        return answer(call, JobId{TRY(call.member<std::uint32_t>("job"))},
                      call.caller.user.value());
      };
    };
    serve(ckpt::call::kStartWorker,
          [this](const Call& call, JobId job, uid_t user) -> Result<LocalMessage> {
            const auto caches = TRY(call.member<Strings>("caches"));
            const auto umask = TRY(call.member<mode_t>("umask"));
            return LocalMessage{Json::object(), TRY(runs_->start_worker(job, user, caches, umask))};
          });
    serve(ckpt::call::kNews, [this](const Call&, JobId job, uid_t user) -> Result<LocalMessage> {
      return LocalMessage{TRY(runs_->news(job, user))};
    });
    serve(ckpt::call::kReadyToMove,
          [this](const Call&, JobId job, uid_t user) -> Result<LocalMessage> {
            TRY(runs_->requeue(job, user));
            return LocalMessage{Json::object()};
          });
    handlers.errands[ckpt::call::kMove] = [this](const Call& call) { return move(call); };
    return {};
  }

  void job_ended(JobId job) override { runs_->job_ended(job); }
  void measure(Metrics& metrics) override { runs_->measure(metrics); }

 private:
  Result<Json> move(const Call& call) {
    TRY(call.require_administrator());
    const JobId job{TRY(call.member<std::uint32_t>("job"))};
    const auto run = TRY(call.member<std::uint32_t>("run"));
    const Duration timeout(TRY(call.member<std::int64_t>("timeout_ms")));
    return Json{{"asked", TRY(runs_->ask_to_move(job, run, wall_now() + timeout))}};
  }

  Shared<Settings> settings_;
  std::optional<JobRuns> runs_;
};

}  // namespace
}  // namespace checkpoints

std::unique_ptr<Domain> make_ckpt_domain() {
  return std::make_unique<checkpoints::CheckpointDomain>();
}

}  // namespace davit::agent
