#include <thread>

#include "cli/ckpt/commands.h"
#include "cli/framework/client.h"
#include "cli/framework/output.h"
#include "common/hostlist.h"
#include "davit/v1/checkpoint.grpc.pb.h"

namespace davit::cli::checkpoints {

namespace {

using Stub = v1::CheckpointService::Stub;

struct Migrant {
  std::uint32_t job = 0;
  std::uint32_t run = 0;
  std::string obstacle;
  std::string state = "running";
};

void await_migrants(const Connection& manager, std::vector<Migrant>& jobs, Instant deadline) {
  const auto is_awaited = [](const Migrant& job) {
    return job.obstacle.empty() && job.state == "running";
  };
  while (std::ranges::any_of(jobs, is_awaited)) {
    std::this_thread::sleep_for(500ms);
    // A requeue that began just in time needs a moment to show.
    const bool last_look = now() >= deadline + 2s;
    for (Migrant& job : jobs) {
      if (!is_awaited(job)) continue;
      v1::GetMigrationRequest request;
      request.set_job(job.job);
      request.set_run(job.run);
      const auto seen = manager.call(&Stub::GetMigration, request);
      if (seen) job.state = seen->state();
      if (!last_look || !is_awaited(job)) continue;
      job.obstacle = seen ? "it did not checkpoint in time" : seen.error().message;
    }
  }
}

}  // namespace

Result<> drain_and_migrate(const Arguments& arguments, const Options& options) {
  const Strings nodes = TRY(expand_hostlist(join(options.hostlists, ",")));
  const Duration timeout = TRY(parse_duration(options.timeout));
  v1::MigrateRequest request;
  request.mutable_nodes()->Assign(nodes.begin(), nodes.end());
  request.set_reason(printable(options.reason));
  request.set_timeout_ms(timeout.count());
  const Connection manager = TRY(Connection::open_as_admin(arguments));
  const v1::MigrateResponse answer = TRY(manager.call(&Stub::Migrate, request, 5min));
  std::vector<Migrant> jobs;
  for (const v1::MigratingJob& job : answer.jobs())
    jobs.push_back({job.job(), job.run(), job.obstacle()});
  await_migrants(manager, jobs, now() + timeout);

  std::string summary = "drained " + compress_hostlist(nodes);
  Json listed = Json::array();
  for (const Migrant& job : jobs) {
    summary += job.obstacle.empty()
                   ? fmt::format("\njob {} has {}", job.job,
                                 job.state == "ended" ? "ended" : "been requeued")
                   : fmt::format("\njob {} is left running: {}", job.job, job.obstacle);
    listed.push_back(
        {{"job", job.job}, {"state", job.state}, {"reason", null_if_empty(job.obstacle)}});
  }
  print_change(arguments, summary, {{"nodes", nodes}, {"jobs", listed}},
               to_strings(answer.warnings()));
  const auto left = std::ranges::count(jobs, "running", &Migrant::state);
  return left == 0 ? Result<>() : fail("{} could not move", counted(left, "job"));
}

}  // namespace davit::cli::checkpoints
