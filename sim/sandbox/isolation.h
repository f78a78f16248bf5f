// What makes a node: its own host name, /dev, view of the PCI bus, and cgroup tree. All mounts live
// in the node's namespaces, which one sleeping process keeps, so none outlives the sandbox.
#pragma once

#include <sys/types.h>

#include "sim/sandbox/sandbox.h"

namespace davit::sim {

// 1 or 2: `wanted` if the host has it, or for 0 the one that Slurm would use here.
Result<int> choose_cgroup_version(int wanted);

// Kills every process of the sandbox's nodes, and removes their cgroups.
Result<> destroy_cgroups(const Sandbox& sandbox);

// All but the process that keeps its namespaces.
Result<> kill_all_on_host(const Sandbox& sandbox, const std::string& host);

// These change the calling process, so call them in a child.
Result<> become_host(const Sandbox& sandbox, const std::string& host);
// On the real host, but in a cgroup that ends with the sandbox.
Result<> stay_outside(const Sandbox& sandbox);
Result<> enter_host(const Sandbox& sandbox, const std::string& host, pid_t keeper);

}  // namespace davit::sim
