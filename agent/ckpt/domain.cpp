// The agent starts a job's workers and its scavenger, as the job's user. It never sees their data.
#include "agent/ckpt/evictions.h"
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
    TRY(evictions_.emplace(context).start());
    add_local_calls(handlers);
    add_managers_calls(handlers);
    return {};
  }

  void job_ended(JobId job) override { runs_->job_ended(job); }
  void measure(Metrics& metrics) override { runs_->measure(metrics); }

 private:
  void add_local_calls(Handlers& handlers) {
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
                         return runs_->requeue(request.job, call.user, local::RequeueCause::drain);
                       });
    handlers.local.add(local::kWatchProgram,
                       [this](const local::WatchProgramRequest& request, const LocalCall& call) {
                         return runs_->watch_program(request, call.user);
                       });
    handlers.local.add(local::kRequeueProgram,
                       [this](const local::RequeueRequest& request, const LocalCall& call) {
                         return runs_->requeue(request.job, call.user, request.cause);
                       });
  }

  void add_managers_calls(Handlers& handlers) {
    handlers.from_manager[v1::AgentCall::kMoveJob] =
        [this](const v1::AgentCall& call, const CallLimits&, v1::AgentAnswer& answer) -> Result<> {
      const v1::MoveJob& move = call.move_job();
      const WallTime until = wall_now() + Duration(move.timeout_ms());
      answer.set_job_will_move(TRY(runs_->ask_to_move(JobId{move.job()}, move.run(), until)));
      return {};
    };
    handlers.from_manager[v1::AgentCall::kGetMove] =
        [this](const v1::AgentCall& call, const CallLimits&, v1::AgentAnswer& answer) -> Result<> {
      answer.set_move_obstacle(runs_->move_obstacle(JobId{call.get_move().job()}));
      return {};
    };
    handlers.from_manager[v1::AgentCall::kEvictJob] =
        [this](const v1::AgentCall& call, const CallLimits&, v1::AgentAnswer& answer) -> Result<> {
      const v1::EvictJob& order = call.evict_job();
      const WallTime requeue_at = wall_now() + Duration(order.requeue_after_ms());
      answer.set_signal_sent(TRY(evictions_->evict(
          JobId{order.job()}, order.run(), order.signal(),
          order.has_requeue_after_ms() ? std::optional(requeue_at) : std::nullopt)));
      return {};
    };
  }

  Shared<Settings> settings_;
  std::optional<JobRuns> runs_;
  std::optional<Evictions> evictions_;
};

}  // namespace
}  // namespace checkpoints

std::unique_ptr<Domain> make_ckpt_domain() {
  return std::make_unique<checkpoints::CheckpointDomain>();
}

}  // namespace davit::agent
