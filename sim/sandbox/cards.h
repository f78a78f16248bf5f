// The simulated cards as a node sees them: a sysfs tree and device files.
#pragma once

#include "sim/sandbox/sandbox.h"

namespace davit::sim {

// A device that is Slurm's to hand out, for showing that Davit leaves GPUs alone.
inline constexpr const char* kGpuDevice = "/dev/gpu0";

// What a node has in place of /sys/bus/pci.
Path pci_tree(const Sandbox& sandbox, const std::string& node);

Result<> create_cards(const Sandbox& sandbox, const std::string& node, Duration load_time);
// Open to all, as XRT's udev rule leaves them.
Result<> create_device_files(const Sandbox& sandbox, const std::string& node, const Path& dev);

// They come back empty, with the shell that is in their flash.
Result<> power_cycle_cards(const Sandbox& sandbox, const std::string& node);
Result<> set_load_time(const Sandbox& sandbox, Duration load_time);
// Replaces the card's fault. `dev` is the node's /dev, as seen from outside.
Result<> set_fault(const Sandbox& sandbox, const std::string& node, int index,
                   const std::string& kind, const Path& dev);

}  // namespace davit::sim
