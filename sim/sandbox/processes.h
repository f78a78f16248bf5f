// The sandbox's long-lived processes, each known by a name and a pid file.
#pragma once

#include <functional>

#include "common/os/subprocess.h"
#include "sim/sandbox/sandbox.h"

namespace davit::sim {

// Runs `prepare` in a detached child, and then `command` with only the environment given.
// Its output goes to the log of that name.
Result<> start_process(const Sandbox& sandbox, const std::string& name, const Command& command,
                       const std::function<Result<>()>& prepare);

// A pid file also holds the process's start time, so a reused pid is never mistaken for it.
std::optional<pid_t> running_process(const Sandbox& sandbox, const std::string& name);

// With SIGKILL. Returns once it is dead.
Result<> kill_process(const Sandbox& sandbox, const std::string& name);

}  // namespace davit::sim
