#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "common/ipc/agent_calls.h"
#include "common/os/confinement.h"
#include "common/os/subprocess.h"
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

Result<> prepare(const Arguments& arguments, JobId job, Instant deadline,
                 bool without_options = false) {
  const Result<> prepared = ask_agent_to_prepare(arguments.run_dir, job, deadline, without_options);
  return prepared || now() >= deadline ? prepared : run_stand_in(arguments, job, deadline);
}

// A slurmstepd that is killed leaves its step's files, and a requeued job's steps have the same
// ids.
void forget_job(const RunDir& run_dir, JobId job) {
  run_dir.remove_job(job);
  for (const Path& left : expand_glob(run_dir.tasks(fmt::format("{}.*", number(job))))) {
    if (const auto table = StepTable::lock(run_dir)) table->remove(left.filename());
  }
}

// A job that was given nothing gets a file too, to show that it has been through the prolog.
Result<> mark_as_prepared(const RunDir& run_dir, JobId job) {
  return run_dir.has_job(job) ? Result<>() : run_dir.write_job(job, {});
}

Result<> keep_job_signal(const RunDir& run_dir, JobId job) {
  const char* signal = std::getenv("SPANK_DAVIT_SIGNAL");
  if (signal == nullptr) return {};
  JobFile file = TRY(run_dir.read_job(job));
  file.signal = printable(std::string_view(signal).substr(0, 40));
  return run_dir.write_job(job, file);
}

}  // namespace

// slurmd skips the prolog of a requeued job while it still remembers the run before, which a busy
// one does for up to two seconds too long.
Result<> make_up_for_prolog(spank_t spank, const Arguments& arguments) {
  const RunDir& run_dir = arguments.run_dir;
  const JobId job = TRY(job_of(spank));
  // The hook runs for each task, in a slurmstepd that serves one step.
  static bool tried = false;
  if (std::exchange(tried, true)) return {};
  const JobFile earlier = run_dir.read_job(job).value_or(JobFile());
  if (run_dir.has_job(job) && !earlier.forgotten) return {};
  if (earlier.forgotten) run_dir.remove_job(job);
  const Result<> prepared = prepare(arguments, job, now() + arguments.timeout);
  if (!prepared && earlier.forgotten) TRY(run_dir.write_job(job, earlier));
  TRY(prepared);
  return mark_as_prepared(run_dir, job);
}

Result<> run_prolog(spank_t spank, const Arguments& arguments) {
  const RunDir& run_dir = arguments.run_dir;
  const Instant deadline = now() + run_dir.hook_budget(arguments.timeout);
  const JobId job = TRY(job_of(spank));
  const pid_t slurmd = ::getppid();
  forget_job(run_dir, job);
  Result<> prepared = prepare(arguments, job, deadline, is_marked_without_options(spank));
  if (::getppid() != slurmd) return ask_agent_to_abandon(run_dir, job, now() + 1min);

  if (prepared) std::ignore = keep_job_signal(run_dir, job);

  // With --export=NONE the tasks will not see the options, so this is the last chance to notice
  // that the job asked for something and got nothing.
  const Options asked = given_options(spank);
  if (!asked.firmware && !asked.modules && !asked.cards_per_task && !asked.service_level) {
    return prepared.and_then([&] { return mark_as_prepared(run_dir, job); });
  }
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
  forget_job(run_dir, job);
  const Result<> released =
      ask_agent_to_release(run_dir, job, now() + run_dir.hook_budget(kEpilogTimeout));
  // An agent that is down finds out from Slurm when it starts.
  return released || released.error().kind == ErrorKind::unavailable ? Result<>() : released;
}

}  // namespace davit::plugin
