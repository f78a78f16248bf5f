// Slurm's entry points. An error from any hook on a node but a task's two drains that node, so the
// others log it and return 0, and task_init is what stops a job that must not run.

#include <slurm/slurm_version.h>

#include "common/ipc/agent_calls.h"
#include "spank_plugin/hooks.h"

namespace davit::plugin {
namespace {

using Hook = Result<> (*)(spank_t, const Arguments&);

bool run_hook(Hook hook, spank_t spank, int count, char** words) noexcept {
  try {
    const Result<> done = hook(spank, parse_arguments({words, words + count}));
    if (!done) slurm_error("davit: %s", printable(done.error().message).c_str());
    return done.has_value();
  } catch (const std::exception& error) {
    slurm_error("davit: %s", error.what());
    return false;
  }
}

Result<> initialize(spank_t spank, const Arguments& arguments) {
  if (spank_context() != S_CTX_SLURMD) return register_options(spank);
  // A slurmd that registers can undo a lowered card count. The agent may well start later.
  std::ignore = tell_agent_slurmd_started(arguments.run_dir);
  return {};
}

}  // namespace
}  // namespace davit::plugin

using davit::plugin::run_hook;

extern "C" {

// SPANK_PLUGIN() leaves out `extern`, without which C++ does not export a constant.
extern const char plugin_name[] = "davit";
extern const char plugin_type[] = "spank";
extern const unsigned int plugin_version = SLURM_VERSION_NUMBER;
extern const unsigned int spank_plugin_version = 1;

int slurm_spank_init(spank_t spank, int count, char** words) {
  run_hook(davit::plugin::initialize, spank, count, words);
  return 0;
}

int slurm_spank_init_post_opt(spank_t spank, int count, char** words) {
  run_hook(davit::plugin::mark_job_without_options, spank, count, words);
  run_hook(davit::plugin::note_job_signal, spank, count, words);
  const bool examined = run_hook(davit::plugin::examine_own_image, spank, count, words);
  return examined || spank_remote(spank) != 0 ? 0 : -1;
}

int slurm_spank_job_prolog(spank_t spank, int count, char** words) {
  run_hook(davit::plugin::run_prolog, spank, count, words);
  return 0;
}

int slurm_spank_task_init_privileged(spank_t spank, int count, char** words) {
  return run_hook(davit::plugin::isolate_task, spank, count, words) ? 0 : -1;
}

// The extern step, which adopts ssh sessions, runs this hook but not task_init.
int slurm_spank_task_post_fork(spank_t spank, int count, char** words) {
  run_hook(davit::plugin::make_up_for_prolog, spank, count, words);
  run_hook(davit::plugin::give_cards_to_step, spank, count, words);
  return 0;
}

int slurm_spank_task_init(spank_t spank, int count, char** words) {
  return run_hook(davit::plugin::start_task, spank, count, words) ? 0 : -1;
}

int slurm_spank_task_exit(spank_t spank, int count, char** words) {
  run_hook(davit::plugin::await_last_checkpoint, spank, count, words);
  run_hook(davit::plugin::end_task, spank, count, words);
  return 0;
}

int slurm_spank_exit(spank_t spank, int count, char** words) {
  run_hook(davit::plugin::end_step, spank, count, words);
  return 0;
}

int slurm_spank_job_epilog(spank_t spank, int count, char** words) {
  run_hook(davit::plugin::run_epilog, spank, count, words);
  return 0;
}
}
