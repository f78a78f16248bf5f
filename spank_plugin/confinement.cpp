#include "spank_plugin/confinement.h"

#include "spank_plugin/device_filter.h"

namespace davit::plugin {
namespace {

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

Result<> deny_devices(const StepCgroup& cgroup, std::span<const DeviceFile> devices) {
  if (cgroup.unified) return attach_device_filter(cgroup.path, devices);
  for (const DeviceFile& device : devices) {
    TRY(write_in_place(cgroup.path / "devices.deny",
                       fmt::format("c {}:{} rwm", device.major_number, device.minor_number)));
  }
  return {};
}

}  // namespace davit::plugin
