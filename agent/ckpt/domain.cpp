// The agent starts a job's workers and its scavenger, as the job's user. It never sees their data.
#include "agent/ckpt/job_runs.h"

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

  Result<> start(const DomainContext& context, Handlers& handlers) override {
    runs_.emplace(context, settings_).start();
    handlers.local.add(
        local::kStartWorker,
        [this](const local::StartWorkerRequest& request, LocalCall& call) -> Result<> {
          call.response_attachment =
              TRY(runs_->start_worker(request.job, call.user, request.caches, request.umask));
          return {};
        });
    handlers.local.add(local::kGetJobNews,
                       [this](const local::JobRequest& request, const LocalCall& call) {
                         return runs_->news(request.job, call.user);
                       });
    handlers.local.add(local::kReadyToMove,
                       [this](const local::JobRequest& request, const LocalCall& call) {
                         return runs_->requeue(request.job, call.user);
                       });
    handlers.from_manager[v1::AgentCall::kMoveJob] =
        [this](const v1::AgentCall& call, const CallLimits&, v1::AgentAnswer& answer) -> Result<> {
      const v1::MoveJob& move = call.move_job();
      const WallTime until = wall_now() + Duration(move.timeout_ms());
      answer.set_job_will_move(TRY(runs_->ask_to_move(JobId{move.job()}, move.run(), until)));
      return {};
    };
    return {};
  }

  void job_ended(JobId job) override { runs_->job_ended(job); }
  void measure(Metrics& metrics) override { runs_->measure(metrics); }

 private:
  Shared<Settings> settings_;
  std::optional<JobRuns> runs_;
};

}  // namespace
}  // namespace checkpoints

std::unique_ptr<Domain> make_ckpt_domain() {
  return std::make_unique<checkpoints::CheckpointDomain>();
}

}  // namespace davit::agent
