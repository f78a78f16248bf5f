#include "common/os/confinement.h"

#include <fcntl.h>
#include <sys/file.h>

#include <csignal>

#include "common/model/launch_json.h"
#include "common/os/device_filter.h"

namespace davit {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunningStep::Task, cgroup, cards)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(RunningStep, job, pid, cards, tasks, cgroup, filter)

namespace {

constexpr int kRunningStepVersion = 1;

bool is_running(const RunningStep& step) {
  return step.cgroup.empty() ? ::kill(step.pid, 0) == 0 || errno == EPERM
                             : path_exists(step.cgroup);
}

std::vector<DeviceFile> devices_of(const NodeFile& node, const Strings& cards) {
  std::vector<DeviceFile> devices;
  for (const NodeFile::Card& card : node.cards) {
    if (contains(cards, card.bdf)) std::ranges::copy(card.devices, std::back_inserter(devices));
  }
  return devices;
}

// Slurm's own filter on a task's cgroup allows no second, so the step's tells its tasks apart.
std::vector<DeviceRule> v2_rules(const NodeFile& node, const Strings& cards,
                                 std::span<const RunningStep::Task> tasks) {
  std::vector<DeviceRule> rules;
  for (const DeviceFile& device : foreign_devices(node, cards)) rules.push_back({device});
  for (const RunningStep::Task& task : tasks) {
    for (const DeviceFile& device : devices_of(node, task.cards)) {
      rules.push_back({device, task.cgroup});
    }
  }
  return rules;
}

Result<> write_v1_rules(const Path& file, std::span<const DeviceFile> devices) {
  for (const DeviceFile& device : devices) {
    TRY(write_in_place(file, fmt::format("c {}:{} rwm", device.major_number, device.minor_number)));
  }
  return {};
}

Result<> deny_v1(const Path& cgroup, const NodeFile& node, const Strings& own) {
  return write_v1_rules(cgroup / "devices.deny", foreign_devices(node, own));
}

// Under v1 a denial reaches the cgroups below by itself, and its end does not.
Result<> renew_v1(const Path& cgroup, const NodeFile& node, const Strings& own,
                  std::span<const RunningStep::Task> tasks) {
  TRY(deny_v1(cgroup, node, own));
  TRY(write_v1_rules(cgroup / "devices.allow", devices_of(node, own)));
  for (const Path& child : list_folder(cgroup)) {
    if (!path_exists(child / "devices.allow")) continue;
    const auto task = std::ranges::find(tasks, child.native(), &RunningStep::Task::cgroup);
    TRY(renew_v1(child, node, task != tasks.end() ? task->cards : own, tasks));
  }
  return {};
}

std::optional<StepCgroup> below(const Path& hierarchy, std::string_view cgroup) {
  constexpr std::string_view kTask = "task_";
  StepCgroup found;
  Path path = hierarchy;
  for (const std::string& part : split(cgroup, "/")) {
    path /= part;
    if (found.path.empty() && part.starts_with("step_")) found.path = path;
    if (part.starts_with(kTask) && parse_integer<int>(part.substr(kTask.size()))) found.task = path;
  }
  return found.path.empty() ? std::nullopt : std::optional(found);
}

}  // namespace

std::vector<DeviceFile> foreign_devices(const NodeFile& node, const Strings& own) {
  const std::vector<DeviceFile> allowed = devices_of(node, own);
  std::vector<DeviceFile> foreign;
  for (const NodeFile::Card& card : node.cards) {
    // A card that has vanished is listed with its last devices, which may be another's by now.
    std::ranges::copy_if(card.devices, std::back_inserter(foreign),
                         [&](const DeviceFile& device) { return !contains(allowed, device); });
  }
  return foreign;
}

std::optional<StepCgroup> find_step_cgroup(std::string_view membership, const Path& cgroup_root) {
  std::optional<StepCgroup> unified;
  for (const std::string& line : split(membership, "\n")) {
    const auto first = line.find(':');
    const auto second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    const std::string cgroup = line.substr(second + 1);
    if (contains(split(controllers, ","), "devices")) {
      if (auto found = below(cgroup_root / "devices", cgroup)) return found;
    }
    if (controllers.empty()) unified = below(cgroup_root, cgroup);
  }
  if (unified) unified->unified = true;
  return unified;
}

Result<StepTable> StepTable::lock(const RunDir& run_dir) {
  TRY(make_folder(run_dir.steps(), 0700));
  Fd folder = TRY(open_file(run_dir.steps(), O_RDONLY | O_DIRECTORY));
  if (::flock(folder.get(), LOCK_EX) != 0) return fail_errno("cannot lock the steps' files");
  return StepTable(run_dir, std::move(folder));
}

std::map<std::string, RunningStep> StepTable::running() const {
  std::map<std::string, RunningStep> steps;
  for (const Path& file : list_folder(run_dir_.steps())) {
    const auto step = read_versioned_as<RunningStep>(file, kRunningStepVersion);
    if (step && is_running(*step)) {
      steps.emplace(file.filename(), *step);
    } else {
      remove(file.filename());
    }
  }
  return steps;
}

Result<> StepTable::confine(StepId id, RunningStep step,
                            const std::optional<StepCgroup>& cgroup) const {
  const NodeFile node = TRY(run_dir_.read_node());
  const Strings cards = cards_of(step);
  if (cgroup) step.cgroup = cgroup->path;
  if (cgroup && cgroup->unified) {
    step.filter = TRY(attach_device_filter(step.cgroup, v2_rules(node, cards, step.tasks)));
  } else if (cgroup) {
    TRY(deny_v1(step.cgroup, node, cards));
    for (const RunningStep::Task& task : step.tasks) TRY(deny_v1(task.cgroup, node, task.cards));
  }
  return write_versioned(run_dir_.steps() / id.text(), kRunningStepVersion, step);
}

Result<> StepTable::renew_all() const {
  const NodeFile node = TRY(run_dir_.read_node());
  Result<> all;
  for (const auto& [name, step] : running()) {
    if (step.cgroup.empty()) continue;
    Result<> done = renew(name, step, node);
    // A step may end at any moment.
    if (!done && is_running(step)) all = std::move(done);
  }
  return all;
}

void StepTable::remove(const std::string& name) const {
  std::error_code ignored;
  std::filesystem::remove_all(run_dir_.tasks(name), ignored);
  remove_file(run_dir_.steps() / name);
}

// A step never has a card that its job has lost.
Strings StepTable::cards_of(const RunningStep& step) const {
  Strings cards = run_dir_.read_job(step.job).value_or(JobFile()).cards;
  std::erase_if(cards,
                [&](const auto& card) { return step.cards && !contains(*step.cards, card); });
  return cards;
}

Result<> StepTable::renew(const std::string& name, RunningStep step, const NodeFile& node) const {
  const Strings cards = cards_of(step);
  for (RunningStep::Task& task : step.tasks) {
    std::erase_if(task.cards, [&](const std::string& card) { return !contains(cards, card); });
  }
  if (!step.filter) return renew_v1(step.cgroup, node, cards, step.tasks);
  step.filter =
      TRY(replace_device_filter(step.cgroup, *step.filter, v2_rules(node, cards, step.tasks)));
  return write_versioned(run_dir_.steps() / name, kRunningStepVersion, step);
}

}  // namespace davit
