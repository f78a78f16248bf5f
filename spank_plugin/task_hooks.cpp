#include <unistd.h>

#include <array>

#include "common/model/card_environment.h"
#include "common/os/confinement.h"
#include "spank_plugin/hooks.h"
#include "spank_plugin/task_environment.h"

namespace davit::plugin {
namespace {

// slurmstepd is inside its step's cgroup too.
Result<std::optional<StepCgroup>> own_step_cgroup(const Arguments& arguments) {
  const std::string membership = TRY(read_file("/proc/self/cgroup"));
  return find_step_cgroup(membership, arguments.cgroup_root);
}

// confine_step cannot report a failure without draining the node, so each task looks for itself.
Result<> check_confined(const JobFile& job, const Arguments& arguments) {
  const NodeFile node = TRY(arguments.run_dir.read_node());
  for (const DeviceFile& device : foreign_devices(node, job)) {
    if (::access(device.path.c_str(), R_OK) == 0 && TRY(own_step_cgroup(arguments))) {
      return fail("the job could not be kept away from {}; see slurmd's log", device.path);
    }
  }
  return {};
}

Result<> check_step(const JobFile& job, Options asked) {
  if (asked.firmware) asked.firmware = Path(*asked.firmware).filename();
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
  return check_step_options(job, asked.firmware, asked.service_level);
}

std::string task_variable(spank_t spank, const char* name) {
  std::array<char, 64> value{};
  const bool found = spank_getenv(spank, name, value.data(), value.size()) == ESPANK_SUCCESS;
  return found ? value.data() : "";
}

}  // namespace

Result<> confine_step(spank_t spank, const Arguments& arguments) {
  // The hook runs for each task, in a slurmstepd that serves one step.
  static bool confined = false;
  if (confined) return {};
  const JobId id = TRY(job_of(spank));
  if (TRY(arguments.run_dir.read_node()).cards.empty()) return {};
  if (const auto cgroup = TRY(own_step_cgroup(arguments))) {
    TRY(confine_new_step(arguments.run_dir, id, *cgroup));
  }
  confined = true;
  return {};
}

Result<> start_task(spank_t spank, const Arguments& arguments) {
  const JobId id = TRY(job_of(spank));
  const JobFile job = TRY(arguments.run_dir.read_job(id));
  if (!job.error.empty()) return fail("{}", job.error);
  // srun sends the options of a heterogeneous step's last part to all of its parts.
  if (task_variable(spank, "SLURM_HET_SIZE").empty()) {
    TRY(check_step(job, given_options(spank)));
  }
  TRY(check_confined(job, arguments));

  hide_options_from_task(spank);
  const auto inherited = [&](const char* name) { return task_variable(spank, name); };
  std::vector<Variable> variables = task_environment(job, inherited);
  for (const auto& [name, value] : card_variables(job)) variables.push_back({name, value});
  if (arguments.run_dir.path() != kDefaultRunDir) {
    variables.push_back({"DAVIT_RUN_DIR", arguments.run_dir.path()});
  }
  for (const auto& [name, value] : variables) {
    const spank_err_t status =
        value ? spank_setenv(spank, name, value->c_str(), 1) : spank_unsetenv(spank, name);
    if (status != ESPANK_SUCCESS) return fail("cannot set {}", name);
  }
  return {};
}

}  // namespace davit::plugin
