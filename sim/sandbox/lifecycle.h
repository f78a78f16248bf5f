#pragma once

#include "sim/sandbox/config_files.h"

namespace davit::sim {

// Returns when jobs can run. After a failure nothing is left running.
Result<> bring_up(Sandbox sandbox, const Layout& layout, const Tuning& tuning);
// Leaves no process, mount or cgroup. The files stay, for their logs.
Result<> take_down(const Sandbox& sandbox);

// A daemon is manager, slurmctld, power, agent:NODE, slurmd:NODE, or one of a domain's. node:NODE
// stands for all that runs on the node, jobs too. Starting returns when it answers.
Result<> start_daemon(const Sandbox& sandbox, const Layout& layout, const std::string& daemon);
Result<> kill_daemon(const Sandbox& sandbox, const std::string& daemon);

// Kills the manager, and starts it at its other address on the same state folder.
Result<> fail_over(const Sandbox& sandbox, const Layout& layout);

// Ends and starts all of the node's processes, and cycles the power of its cards.
Result<> reboot_node(const Sandbox& sandbox, const Layout& layout, const std::string& node);

Result<> inject_fault(const Sandbox& sandbox, const std::string& node, int card,
                      const std::string& kind);
// Replaces this process with `command` on the node, outside any job.
Result<> exec_on_node(const Sandbox& sandbox, const std::string& node, const Strings& command);

}  // namespace davit::sim
