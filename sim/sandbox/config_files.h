#pragma once

#include "sim/sandbox/domain.h"

namespace davit::sim {

struct Tuning {
  Duration load_time = 200ms;
  // KEY=VALUE lines that add to slurm.conf or replace that key's line. KEY= removes it.
  Strings slurm_conf;
};

// Everything in the sandbox's etc/, and its `env` file.
Result<> write_config_files(const Sandbox& sandbox, const Layout& layout, const Tuning& tuning);

// What a process on a node needs in order to use the simulated cards through XRT, and to stay on
// loopback.
Strings card_environment(const Sandbox& sandbox);
// That, and what the domains add for the node.
Strings node_environment(const Sandbox& sandbox, const std::string& node);
// Has manager.toml name the other of the manager's two addresses.
Result<> swap_manager_address(const Sandbox& sandbox);

}  // namespace davit::sim
