#pragma once

#include <span>

#include "common/model/launch_files.h"

namespace davit {

struct DeviceRule {
  DeviceFile device;
  Path except;  // The one cgroup whose processes may still open it, if any.
};

// Denies devices to a v2 cgroup and everything below it, on top of the filters that apply there.
// It fails on a cgroup that has an exclusive filter of its own. Slurm attaches such filters to
// job_N, step_X/user and the tasks, and none to step_X.
// Returns the filter's id.
Result<std::uint32_t> attach_device_filter(const Path& cgroup, std::span<const DeviceRule> rules);

// Puts a filter for `rules` in place of one that was attached so, with no moment between the two.
Result<std::uint32_t> replace_device_filter(const Path& cgroup, std::uint32_t id,
                                            std::span<const DeviceRule> rules);

}  // namespace davit
