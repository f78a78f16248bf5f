#pragma once

#include <optional>
#include <span>

#include "common/model/launch_files.h"

extern "C" {
#include <slurm/spank.h>
}

namespace davit::plugin {

// From the plugin's line in plugstack.conf.
struct Arguments {
  RunDir run_dir{kDefaultRunDir};
  Path cgroup_root = "/sys/fs/cgroup";
  Duration timeout = 10min;
  Duration agent_patience = 30s;
  bool ib_preload = true;
};

// Logs a bad argument and goes on without it: an error from most hooks would drain the node.
Arguments parse_arguments(std::span<char*> words);

// As the user typed or forged them. They are never a reason to grant anything.
struct Options {
  std::optional<std::string> firmware;
  std::optional<std::string> service_level;
  std::optional<std::string> modules;
  std::optional<std::string> zone;
  std::optional<std::string> cards_per_task;
  bool fresh = false;

  bool operator==(const Options&) const = default;
};

Result<> register_options(spank_t spank);
Options given_options(spank_t spank);
// For the hooks in which Slurm does not answer that. It calls back with them earlier.
Options remembered_options();
// At submission: marks a job that has none of them, so that its prolog can tell it from one whose
// options no plugin has seen.
Result<> mark_job_without_options(spank_t spank, const Arguments& arguments);
bool is_marked_without_options(spank_t spank);
// At submission: hands sbatch's --signal on to the prolog, for `davit node drain --migrate`.
Result<> note_job_signal(spank_t spank, const Arguments& arguments);
// Keeps an sbatch inside the job from inheriting the job's options.
void hide_options_from_task(spank_t spank);

Result<JobId> job_of(spank_t spank);
Result<StepId> step_of(spank_t spank);
// Empty if it is unset.
std::string task_variable(spank_t spank, const char* name);
// srun sends the options of a heterogeneous step's last part to all of its parts.
bool is_heterogeneous(spank_t spank);

Result<Path> program_beside_plugin(const char* name);

// At submission, as the user: fixes the path, digest and platform of --fpga-fw=./FILE.
Result<> examine_own_image(spank_t spank, const Arguments& arguments);

Result<> run_prolog(spank_t spank, const Arguments& arguments);
Result<> run_epilog(spank_t spank, const Arguments& arguments);

// In each task, as root, before its cards are known.
Result<> isolate_task(spank_t spank, const Arguments& arguments);
// These two run in slurmstepd, as root, for each task while all wait to start.
Result<> make_up_for_prolog(spank_t spank, const Arguments& arguments);
Result<> give_cards_to_step(spank_t spank, const Arguments& arguments);
// In each task, as the user. An error fails the task.
Result<> start_task(spank_t spank, const Arguments& arguments);
// When a batch script has ended: see common/ipc/script_end.h.
Result<> await_last_checkpoint(spank_t spank, const Arguments& arguments);
// In slurmstepd again: for each task, while the step's output is open, and then once.
Result<> end_task(spank_t spank, const Arguments& arguments);
Result<> end_step(spank_t spank, const Arguments& arguments);

}  // namespace davit::plugin
