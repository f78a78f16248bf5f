// The linker passes the library's changes to files through here. Each is one step.
#pragma once

#include <functional>

namespace davit::ckpt::testing {

enum class Fault { kill, full_disk };

// Runs `work` in a child process. At its `step`th step that is killed, or the disk fills up and
// stays full. Returns false if it had fewer steps. Throws if the child fails in another way.
bool run_with_fault(Fault fault, int step, const std::function<void()>& work);

// Calls `seen` for each descriptor that is locked, until it is replaced.
void watch_locks(std::function<void(int)> seen);

}  // namespace davit::ckpt::testing
