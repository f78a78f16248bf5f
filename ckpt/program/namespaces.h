// The namespaces in which a program and CRIU run.
//
// CRIU gets its privileges from a user namespace that maps only the user, so no image can claim
// more than the user has. The pid namespace keeps the program's pids free on every node, and the
// time namespace keeps its clocks from going back on a node that was booted later.
#pragma once

#include <csignal>

#include "ckpt/program/model.h"

namespace davit::ckpt::program {

Clocks read_clocks();

// Those that are passed on to the program, or that ask for a checkpoint; and SIGCHLD.
sigset_t watched_signals();

// For a process with one thread, which has blocked `watched_signals`. Forks, and returns nothing in
// the child, which is the first process of the namespaces. The parent passes signals on to it, and
// gets its exit status.
Result<std::optional<int>> enter_namespaces(const std::optional<Clocks>& clocks);

// For a child that is about to become the user's program.
void drop_capabilities();

// Hides a folder behind an empty one, in these namespaces alone.
Result<> cover(const Path& folder);

}  // namespace davit::ckpt::program
