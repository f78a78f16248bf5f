#pragma once

#include <span>

#include "common/launch_files.h"

namespace davit::plugin {

// Denies `devices` to a v2 cgroup and everything below it, on top of the filters that apply there.
// It fails on a cgroup that has an exclusive filter of its own. Slurm attaches such filters to
// job_N, step_X/user and the tasks, and none to step_X.
Result<> attach_device_filter(const Path& cgroup, std::span<const DeviceFile> devices);

}  // namespace davit::plugin
