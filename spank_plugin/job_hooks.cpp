#include <unistd.h>

#include <array>
#include <cstdlib>

#include "common/agent_calls.h"
#include "common/subprocess.h"
#include "spank_plugin/hooks.h"

namespace davit::plugin {
namespace {

// An epilog blocks every new job on its node.
constexpr Duration kEpilogTimeout = 5s;

Result<> run_stand_in(const Arguments& arguments, JobId job, Instant deadline) {
  const char* node = std::getenv("SLURMD_NODENAME");
  if (node == nullptr) return fail("the agent is down, and Slurm does not name the node");
  const Path stand_in = TRY(program_beside_plugin("davit-stand-in"));
  TRY(output_of({{stand_in, arguments.run_dir.path(), node, std::to_string(number(job)),
                  std::to_string(arguments.agent_patience.count()),
                  std::to_string(time_left(deadline).count())}},
                deadline));
  return {};
}

// Slurm tells only the script's step. The others inherit the variable.
bool was_requeued(spank_t spank) {
  std::uint32_t restarts = 0;
  spank_get_item(spank, S_SLURM_RESTART_COUNT, &restarts);
  std::array<char, 16> text{};
  return restarts > 0 ||
         spank_getenv(spank, "SLURM_RESTART_COUNT", text.data(), text.size()) == ESPANK_SUCCESS;
}

}  // namespace

// slurmd skips the prolog of a requeued job while it still remembers the run before, which a busy
// one does for up to two seconds too long.
Result<> make_up_for_prolog(spank_t spank, const Arguments& arguments) {
  const RunDir& run_dir = arguments.run_dir;
  const JobId job = TRY(job_of(spank));
  if (run_dir.has_job(job) || !was_requeued(spank)) return {};
  const Result<> prepared = ask_agent_to_prepare(run_dir, job, now() + arguments.timeout);
  // A job that wants nothing must start without an agent, and need not ask again.
  if (!prepared || run_dir.has_job(job)) return {};
  return run_dir.write_job(job, {});
}

Result<> run_prolog(spank_t spank, const Arguments& arguments) {
  const RunDir& run_dir = arguments.run_dir;
  const Instant deadline = now() + run_dir.hook_budget(arguments.timeout);
  const JobId job = TRY(job_of(spank));
  const pid_t slurmd = ::getppid();
  run_dir.remove_job(job);
  Result<> prepared = ask_agent_to_prepare(run_dir, job, deadline);
  if (!prepared && now() < deadline) prepared = run_stand_in(arguments, job, deadline);
  if (::getppid() != slurmd) return ask_agent_to_abandon(run_dir, job, now() + 1min);

  // With --export=NONE the tasks will not see the options, so this is the last chance to notice
  // that the job asked for something and got nothing.
  const Options asked = given_options(spank);
  if (!asked.firmware && !asked.modules && !asked.service_level) return prepared;
  const JobFile given = run_dir.read_job(job).value_or(JobFile());
  if (given.error.empty() && given.cards.empty() && !given.service_level) {
    TRY(run_dir.write_job(job,
                          {.error = prepared ? "the job's request was not recorded at "
                                               "submission; does job_submit.lua call davit.lua?"
                                             : prepared.error().message}));
  }
  return prepared;
}

Result<> run_epilog(spank_t spank, const Arguments& arguments) {
  const RunDir& run_dir = arguments.run_dir;
  const JobId job = TRY(job_of(spank));
  run_dir.remove_job(job);
  const Result<> released =
      ask_agent_to_release(run_dir, job, now() + run_dir.hook_budget(kEpilogTimeout));
  // An agent that is down finds out from Slurm when it starts.
  return released || released.error().kind == ErrorKind::unavailable ? Result<>() : released;
}

}  // namespace davit::plugin
