#include <thread>

#include "ckpt/worker/agent_calls.h"
#include "cli/ckpt/commands.h"
#include "cli/framework/manager_call.h"
#include "cli/framework/output.h"
#include "common/hostlist.h"

namespace davit::cli::checkpoints {

struct Migrant {
  std::uint32_t job = 0;
  std::uint32_t run = 0;
  std::string obstacle;
  std::string state = "running";
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Migrant, job, run, obstacle)

namespace {

void await_migrants(const Arguments& arguments, std::vector<Migrant>& jobs, Instant deadline) {
  const auto is_awaited = [](const Migrant& job) {
    return job.obstacle.empty() && job.state == "running";
  };
  while (std::ranges::any_of(jobs, is_awaited)) {
    std::this_thread::sleep_for(500ms);
    // A requeue that began just in time needs a moment to show.
    const bool last_look = now() >= deadline + 2s;
    for (Migrant& job : jobs) {
      if (!is_awaited(job)) continue;
      const auto seen =
          call_manager(arguments, ckpt::call::kProgress, {{"job", job.job}, {"run", job.run}});
      if (seen) job.state = seen->value("state", job.state);
      if (!last_look || !is_awaited(job)) continue;
      job.obstacle = seen ? "it did not checkpoint in time" : seen.error().message;
    }
  }
}

}  // namespace

Result<> drain_and_migrate(const Arguments& arguments, const Options& options) {
  const Strings nodes = TRY(expand_hostlist(join(arguments.nodes, ",")));
  const Duration timeout = TRY(parse_duration(options.timeout));
  Json answer = TRY(call_manager(
      arguments, ckpt::call::kMigrate,
      {{"nodes", nodes}, {"reason", printable(arguments.reason)}, {"timeout_ms", timeout.count()}},
      5min));
  auto jobs = TRY(decode<std::vector<Migrant>>(answer["jobs"]));
  await_migrants(arguments, jobs, now() + timeout);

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
               TRY(decode<Strings>(answer["warnings"])));
  const auto left = std::ranges::count(jobs, "running", &Migrant::state);
  return left == 0 ? Result<>() : fail("{} could not move", counted(left, "job"));
}

}  // namespace davit::cli::checkpoints
