// The manager only starts a migration. The agents store the request with its deadline, and the one
// beside rank 0 requeues the job, so a migration goes on whatever happens to the manager or the
// CLI.
#include "daemon/domain.h"
#include "davit/v1/checkpoint.grpc.pb.h"
#include "rpc/transport.h"
#include "rpc/wire_struct.h"

namespace davit::manager {

namespace {

class CheckpointDomain final : public Domain, public v1::CheckpointService::Service {
 public:
  grpc::Service& start(const DomainContext& context) override {
    context_.emplace(context);
    return *this;
  }

  grpc::Status Migrate(grpc::ServerContext* context, const v1::MigrateRequest* request,
                       v1::MigrateResponse* response) override {
    return rpc::answer(context, [&](const rpc::Caller& caller) {
      return migrate(*request, caller.administrator, *response);
    });
  }

  grpc::Status GetMigration(grpc::ServerContext* context, const v1::GetMigrationRequest* request,
                            v1::GetMigrationResponse* response) override {
    return rpc::answer(context, [&](const rpc::Caller&) -> Result<> {
      const auto job = context_->batch.job(JobId{request->job()}, "");
      if (!job && job.error().kind != ErrorKind::not_found) return fail(job.error());
      const bool ended = !job || job->state == batch::Job::State::ended;
      response->set_state(job && job->run != request->run() ? "requeued"
                          : ended                           ? "ended"
                                                            : "running");
      if (response->state() == "running") response->set_obstacle(obstacle_of(*job));
      return {};
    });
  }

 private:
  Result<> migrate(const v1::MigrateRequest& request, const std::string& actor,
                   v1::MigrateResponse& response) const {
    if (!request.signal().empty()) TRY(batch::JobSignal::parse(request.signal()));
    const auto nodes = rpc::from_wire<Strings>(request.nodes());
    rpc::write_field(TRY(context_->drain(nodes, request.reason(), actor)),
                     *response.mutable_warnings());
    for (const batch::Job& job : TRY(context_->batch.jobs())) {
      const bool affected = std::ranges::find_first_of(job.nodes, nodes) != job.nodes.end();
      if (job.state != batch::Job::State::running || !affected) continue;
      v1::MigratingJob& migrating = *response.add_jobs();
      migrating.set_job(number(job.id));
      migrating.set_run(job.run);
      if (job.time_limit != Duration::max()) migrating.set_ends_at(unix_ms(job.ends_at));
      const Result<> asked = ask_to_leave(job, actor, request, migrating);
      if (!asked) migrating.set_obstacle(asked.error().message);
    }
    return {};
  }

  Result<> ask_to_leave(const batch::Job& job, const std::string& actor,
                        const v1::MigrateRequest& request, v1::MigratingJob& migrating) const {
    if (job.script_host.empty()) return fail("it is interactive");
    if (!job.requeueable) return fail("it may not be requeued");
    if (!TRY(ask_to_move(job, request.timeout_ms()))) return evict(job, request, migrating);
    context_->note({.kind = "migration_ordered",
                    .job = job.id,
                    .actor = actor,
                    .message = "asked the job to checkpoint and move"});
    return {};
  }

  // False if it takes no checkpoints through Davit.
  Result<bool> ask_to_move(const batch::Job& job, std::uint64_t timeout_ms) const {
    v1::AgentCall call;
    call.mutable_move_job()->set_job(number(job.id));
    call.mutable_move_job()->set_run(job.run);
    call.mutable_move_job()->set_timeout_ms(timeout_ms);
    Result<bool> otherwise = false;
    bool asked = false;
    // Only the agent beside rank 0 matters, but nobody here knows which that is.
    for (const std::string& node : job.nodes) {
      const auto answer = about(node, context_->agents.call(node, call, now() + 10s));
      asked = asked || (answer && answer->job_will_move());
      if (!answer) otherwise = fail(answer.error());
    }
    return asked ? true : otherwise;
  }

  Result<> evict(const batch::Job& job, const v1::MigrateRequest& request,
                 v1::MigratingJob& migrating) const {
    v1::AgentCall call;
    v1::EvictJob& order = *call.mutable_evict_job();
    order.set_job(number(job.id));
    order.set_run(job.run);
    order.set_signal(request.signal());
    if (request.has_requeue_after_ms()) order.set_requeue_after_ms(request.requeue_after_ms());
    const auto answer =
        about(job.script_host, context_->agents.call(job.script_host, call, now() + 30s));
    migrating.set_signal(TRY(answer).signal_sent());
    if (request.has_requeue_after_ms()) {
      migrating.set_requeue_at(unix_ms(wall_now() + Duration(request.requeue_after_ms())));
    } else if (migrating.signal().empty()) {
      return fail("it does not use the checkpoint library or `davit ckpt run`, and has no signal");
    }
    return {};
  }

  std::string obstacle_of(const batch::Job& job) const {
    v1::AgentCall call;
    call.mutable_get_move()->set_job(number(job.id));
    const auto answer = context_->agents.call(job.script_host, call, now() + 2s);
    return answer ? answer->move_obstacle() : "";
  }

  std::optional<DomainContext> context_;
};

}  // namespace

std::unique_ptr<Domain> make_ckpt_domain() { return std::make_unique<CheckpointDomain>(); }

}  // namespace davit::manager
