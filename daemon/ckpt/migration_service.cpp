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
      return {};
    });
  }

 private:
  Result<> migrate(const v1::MigrateRequest& request, const std::string& actor,
                   v1::MigrateResponse& response) const {
    const auto nodes = rpc::from_wire<Strings>(request.nodes());
    rpc::write_field(TRY(context_->drain(nodes, request.reason(), actor)),
                     *response.mutable_warnings());
    for (const batch::Job& job : TRY(context_->batch.jobs())) {
      const bool affected = std::ranges::find_first_of(job.nodes, nodes) != job.nodes.end();
      if (job.state != batch::Job::State::running || !affected) continue;
      v1::MigratingJob& migrating = *response.add_jobs();
      migrating.set_job(number(job.id));
      migrating.set_run(job.run);
      migrating.set_obstacle(ask_to_move(job, actor, request.timeout_ms()));
    }
    return {};
  }

  // Returns why it cannot move, or nothing.
  std::string ask_to_move(const batch::Job& job, const std::string& actor,
                          std::uint64_t timeout_ms) const {
    if (job.script_host.empty()) return "it is interactive";
    if (!job.requeueable) return "it may not be requeued";
    v1::AgentCall call;
    call.mutable_move_job()->set_job(number(job.id));
    call.mutable_move_job()->set_run(job.run);
    call.mutable_move_job()->set_timeout_ms(timeout_ms);
    std::string obstacle = "it does not use the checkpoint library";
    bool asked = false;
    // Only the agent beside rank 0 matters, but nobody here knows which that is.
    for (const std::string& node : job.nodes) {
      const auto answer = context_->agents.call(node, call, now() + 10s);
      asked = asked || (answer && answer->job_will_move());
      if (!answer) obstacle = fmt::format("{}: {}", node, answer.error().message);
    }
    if (!asked) return obstacle;
    context_->note({.kind = "migration_ordered",
                    .job = job.id,
                    .actor = actor,
                    .message = "asked the job to checkpoint and move"});
    return "";
  }

  std::optional<DomainContext> context_;
};

}  // namespace

std::unique_ptr<Domain> make_ckpt_domain() { return std::make_unique<CheckpointDomain>(); }

}  // namespace davit::manager
