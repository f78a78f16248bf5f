// The hooks that run in a task's own process, before it becomes the user's program.

#include <unistd.h>

#include "common/model/card_environment.h"
#include "common/os/card_view.h"
#include "common/os/confinement.h"
#include "spank_plugin/hooks.h"
#include "spank_plugin/task_environment.h"

namespace davit::plugin {
namespace {

Result<int> local_rank(spank_t spank) {
  int rank = 0;
  if (spank_get_item(spank, S_TASK_ID, &rank) == ESPANK_SUCCESS) return rank;
  return fail("Slurm gave no task id");
}

// slurmstepd cannot report a failure without draining the node, so each task looks for itself.
Result<> check_confined(const StepFile& step, const Arguments& arguments) {
  const NodeFile node = TRY(arguments.run_dir.read_node());
  for (const DeviceFile& device : foreign_devices(node, step.cards)) {
    if (::access(device.path.c_str(), R_OK) == 0 &&
        find_step_cgroup(TRY(read_file("/proc/self/cgroup")), arguments.cgroup_root)) {
      return fail("the job could not be kept away from {}; see slurmd's log", device.path);
    }
  }
  return {};
}

Result<> check_step(const JobFile& job, const Options& asked) {
  for (const std::string& module : split(asked.modules.value_or(""), ",")) {
    if (contains(job.modules, module)) continue;
    return fail(
        "this step asks for the module {}, which its job was not given; give the option to "
        "sbatch or salloc",
        module.substr(0, 130));
  }
  if (asked.zone && !job.zone.empty() && asked.zone != job.zone) {
    return fail("this step asks for another zone than its job's, {}", job.zone);
  }
  if (asked.fresh && !job.fresh) {
    return fail("cards are made fresh for a whole job; give --fpga-fresh to sbatch or salloc");
  }
  return check_step_options(job, asked.firmware, asked.service_level);
}

// A build without InfiniBand has none.
Path preload_for(const JobFile& job, const Arguments& arguments) {
  if (!job.service_level || !arguments.ib_preload) return {};
  const Path file = program_beside_plugin(kPreloadName).value_or(Path());
  return path_exists(file) ? file : Path();
}

}  // namespace

Result<> isolate_task(spank_t spank, const Arguments& arguments) {
  const RunDir& run_dir = arguments.run_dir;
  if (TRY(run_dir.read_node()).cards.empty()) return {};
  const StepId id = TRY(step_of(spank));
  const Result<> entered =
      enter_card_view(run_dir.tasks(id.text()) / std::to_string(TRY(local_rank(spank))));
  // A job without cards loses nothing by seeing those that it cannot open.
  return TRY(run_dir.read_job(id.job)).cards.empty() ? Result<>() : entered;
}

Result<> start_task(spank_t spank, const Arguments& arguments) {
  const StepId id = TRY(step_of(spank));
  const JobFile job = TRY(arguments.run_dir.read_job(id.job));
  if (!job.error.empty()) return fail("{}", job.error);
  if (!is_heterogeneous(spank)) TRY(check_step(job, given_options(spank)));
  const Result<StepFile> written = arguments.run_dir.read_step(id);
  if (!written && !job.cards.empty() && !TRY(arguments.run_dir.read_node()).cards.empty()) {
    return fail("the step could not be given its cards; see slurmd's log");
  }
  // While the agent only observes, steps get no file.
  const StepFile step = written.value_or(StepFile{.cards = job.cards});
  if (!step.error.empty()) return fail("{}", step.error);
  TRY(check_confined(step, arguments));

  hide_options_from_task(spank);
  std::vector<Variable> variables =
      task_environment(job, std::bind_front(task_variable, spank), preload_for(job, arguments));
  for (const auto& [name, value] : card_variables(job, step.cards_of(TRY(local_rank(spank))))) {
    variables.push_back({name, value});
  }
  if (arguments.run_dir.path() != kDefaultRunDir) {
    variables.push_back({"DAVIT_RUN_DIR", arguments.run_dir.path()});
  }
  for (const auto& [name, value] : variables) {
    // Apptainer hands on the second even with --cleanenv.
    for (const std::string& spelled : {std::string(name), fmt::format("APPTAINERENV_{}", name)}) {
      const spank_err_t status = value ? spank_setenv(spank, spelled.c_str(), value->c_str(), 1)
                                       : spank_unsetenv(spank, spelled.c_str());
      if (status != ESPANK_SUCCESS) return fail("cannot set {}", spelled);
      if (!spelled.starts_with("DAVIT_")) break;
    }
  }
  return {};
}

}  // namespace davit::plugin
