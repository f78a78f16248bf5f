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
  std::string signal;
  std::int64_t ends_at = 0;  // Zero for never.
  std::int64_t requeue_at = 0;
  std::string state = "running";

  bool stays() const { return state == "running" && (requeue_at == 0 || !obstacle.empty()); }
};

void await_migrants(const Connection& manager, std::vector<Migrant>& jobs, Instant deadline) {
  const std::int64_t latest = unix_ms(wall_now() + time_left(deadline));
  const auto is_awaited = [&](const Migrant& job) {
    return job.obstacle.empty() && job.state == "running" && job.requeue_at <= latest;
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
      if (seen) std::tie(job.state, job.obstacle) = std::pair(seen->state(), seen->obstacle());
      if (!last_look || !is_awaited(job)) continue;
      job.obstacle = !seen ? seen.error().message
                     : job.signal.empty()
                         ? "it did not checkpoint in time"
                         : fmt::format("it was sent {}, and has not ended", job.signal);
    }
  }
}

std::string outcome_of(const Migrant& job) {
  if (!job.obstacle.empty()) return "is left running: " + printable(job.obstacle);
  const std::string sent = job.signal.empty() ? "" : fmt::format("was sent {}, and ", job.signal);
  if (job.state == "running")
    return sent + "will be requeued at " + format_time(from_unix_ms(job.requeue_at));
  return sent + (job.state == "ended" ? "has ended" : "has been requeued");
}

// Nothing if a job stays that has no time limit.
std::optional<WallTime> empty_at(const std::vector<Migrant>& jobs) {
  WallTime latest = wall_now();
  for (const Migrant& job : jobs) {
    if (job.state != "running") continue;
    if (job.stays() && job.ends_at == 0) return std::nullopt;
    const std::int64_t limit = job.ends_at != 0 ? job.ends_at : job.requeue_at;
    latest = std::max(latest, from_unix_ms(job.stays() ? limit : std::min(limit, job.requeue_at)));
  }
  return latest;
}

std::string forecast(const std::string& nodes, const std::vector<Migrant>& jobs) {
  const std::optional<WallTime> time = empty_at(jobs);
  if (!time) return nodes + " will be empty when a job without a time limit ends";
  if (std::ranges::count(jobs, "running", &Migrant::state) == 0)
    return nodes + " will be empty in a moment";
  return fmt::format("{} will be empty by {}", nodes, format_time(*time));
}

}  // namespace

Result<> drain_and_migrate(const Arguments& arguments, const Options& options) {
  if (!options.migrate) return fail("--signal and --requeue-after go with --migrate");
  const Strings nodes = TRY(expand_hostlist(join(options.hostlists, ",")));
  const Duration timeout = TRY(parse_duration(options.timeout));
  v1::MigrateRequest request;
  request.mutable_nodes()->Assign(nodes.begin(), nodes.end());
  request.set_reason(printable(options.reason));
  request.set_timeout_ms(timeout.count());
  request.set_signal(printable(options.signal));
  if (!options.requeue_after.empty())
    request.set_requeue_after_ms(TRY(parse_duration(options.requeue_after)).count());
  const Connection manager = TRY(Connection::open_as_admin(arguments));
  const v1::MigrateResponse answer = TRY(manager.call(&Stub::Migrate, request, 5min));
  std::vector<Migrant> jobs;
  for (const v1::MigratingJob& job : answer.jobs())
    jobs.push_back(
        {job.job(), job.run(), job.obstacle(), job.signal(), job.ends_at(), job.requeue_at()});
  await_migrants(manager, jobs, now() + timeout);

  std::string summary = "drained " + compress_hostlist(nodes);
  Json listed = Json::array();
  for (const Migrant& job : jobs) {
    summary += fmt::format("\njob {} {}", job.job, outcome_of(job));
    listed.push_back({{"job", job.job},
                      {"state", job.state},
                      {"reason", null_if_empty(job.obstacle)},
                      {"signal", null_if_empty(job.signal)}});
  }
  if (!jobs.empty()) summary += "\n" + forecast(compress_hostlist(nodes), jobs);
  const std::optional<WallTime> empty = empty_at(jobs);
  print_change(arguments, summary,
               {{"nodes", nodes},
                {"jobs", listed},
                {"empty_at", empty ? Json(unix_ms(*empty) / 1000) : Json()}},
               to_strings(answer.warnings()));
  const auto left = std::ranges::count_if(jobs, &Migrant::stays);
  return left == 0 ? Result<>() : fail("{} could not move", counted(left, "job"));
}

}  // namespace davit::cli::checkpoints
