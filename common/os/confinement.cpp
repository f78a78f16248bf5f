#include "common/os/confinement.h"

#include <fcntl.h>
#include <sys/file.h>

#include "common/model/launch_json.h"
#include "common/os/device_filter.h"

namespace davit {
namespace {

constexpr int kStepFileVersion = 1;

struct StepFile {
  JobId job{};
  std::string cgroup;
  std::optional<std::uint32_t> filter;  // Its id, under cgroup v2.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StepFile, job, cgroup, filter)

// So that no step is confined by an old node file and then missed by `reconfine_steps`.
Result<Fd> lock_steps(const RunDir& run_dir) {
  TRY(make_folder(run_dir.steps(), 0700));
  Fd folder = TRY(open_file(run_dir.steps(), O_RDONLY | O_DIRECTORY));
  if (::flock(folder.get(), LOCK_EX) != 0) return fail_errno("cannot lock the steps' files");
  return folder;
}

// Also removes the files of steps that have ended.
std::map<Path, StepFile> running_steps(const RunDir& run_dir) {
  std::map<Path, StepFile> steps;
  for (const Path& file : list_folder(run_dir.steps())) {
    const auto step = read_versioned_as<StepFile>(file, kStepFileVersion);
    if (step && path_exists(step->cgroup)) {
      steps.emplace(file, *step);
    } else {
      remove_file(file);
    }
  }
  return steps;
}

Result<> write_v1_rules(const Path& file, std::span<const DeviceFile> devices) {
  for (const DeviceFile& device : devices) {
    TRY(write_in_place(file, fmt::format("c {}:{} rwm", device.major_number, device.minor_number)));
  }
  return {};
}

// Under v1 a denial reaches the cgroups below by itself, and its end does not.
Result<> allow_in_and_below(const Path& cgroup, std::span<const DeviceFile> devices) {
  TRY(write_v1_rules(cgroup / "devices.allow", devices));
  for (const Path& child : list_folder(cgroup)) {
    if (path_exists(child / "devices.allow")) TRY(allow_in_and_below(child, devices));
  }
  return {};
}

Result<> reconfine(const Path& file, StepFile step, const NodeFile& node, const JobFile& job) {
  const std::vector<DeviceFile> foreign = foreign_devices(node, job);
  if (step.filter) {
    step.filter = TRY(replace_device_filter(step.cgroup, *step.filter, foreign));
    return write_versioned(file, kStepFileVersion, step);
  }
  TRY(write_v1_rules(Path(step.cgroup) / "devices.deny", foreign));
  for (const NodeFile::Card& card : node.cards) {
    if (contains(job.cards, card.bdf)) TRY(allow_in_and_below(step.cgroup, card.devices));
  }
  return {};
}

// The part of a cgroup's path up to and including Slurm's step_X.
std::optional<Path> up_to_step(std::string_view cgroup) {
  Path step;
  for (const std::string& part : split(cgroup, "/")) {
    step /= part;
    if (part.starts_with("step_")) return step;
  }
  return std::nullopt;
}

}  // namespace

std::vector<DeviceFile> foreign_devices(const NodeFile& node, const JobFile& job) {
  std::vector<DeviceFile> own;
  std::vector<DeviceFile> foreign;
  for (const NodeFile::Card& card : node.cards) {
    auto& side = contains(job.cards, card.bdf) ? own : foreign;
    side.insert(side.end(), card.devices.begin(), card.devices.end());
  }
  // A card that has vanished is listed with its last devices, which may be another's by now.
  std::erase_if(foreign, [&](const DeviceFile& device) { return contains(own, device); });
  return foreign;
}

std::optional<StepCgroup> find_step_cgroup(std::string_view membership, const Path& cgroup_root) {
  std::optional<StepCgroup> unified;
  for (const std::string& line : split(membership, "\n")) {
    const auto first = line.find(':');
    const auto second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    const auto step = up_to_step(line.substr(second + 1));
    if (!step) continue;
    if (contains(split(controllers, ","), "devices")) {
      return StepCgroup{cgroup_root / "devices" / *step};
    }
    if (controllers.empty()) unified = {cgroup_root / *step, true};
  }
  return unified;
}

Result<> confine_new_step(const RunDir& run_dir, JobId job, const StepCgroup& cgroup) {
  const Fd lock = TRY(lock_steps(run_dir));
  const NodeFile node = TRY(run_dir.read_node());
  const auto foreign = foreign_devices(node, run_dir.read_job(job).value_or(JobFile()));
  StepFile step{job, cgroup.path};
  if (cgroup.unified) {
    step.filter = TRY(attach_device_filter(cgroup.path, foreign));
  } else {
    TRY(write_v1_rules(cgroup.path / "devices.deny", foreign));
  }
  running_steps(run_dir);
  const std::string name = fmt::format("{}.{}", number(job), cgroup.path.filename().native());
  return write_versioned(run_dir.steps() / name, kStepFileVersion, step);
}

Result<> reconfine_steps(const RunDir& run_dir) {
  const Fd lock = TRY(lock_steps(run_dir));
  const NodeFile node = TRY(run_dir.read_node());
  Result<> all;
  for (const auto& [file, step] : running_steps(run_dir)) {
    Result<> done = reconfine(file, step, node, run_dir.read_job(step.job).value_or(JobFile()));
    // A step may end at any moment.
    if (!done && path_exists(step.cgroup)) all = std::move(done);
  }
  return all;
}

}  // namespace davit
