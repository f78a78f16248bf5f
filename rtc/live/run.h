#pragma once

#include <atomic>

#include "common/os/files.h"

namespace davit::rtc {

// Runs the loop that `path` describes, as one of the ranks if there are several, until it is asked
// to stop or `signalled` is set. It starts open, and ends with the mirror safe.
Result<> run_loop(const Path& path, const std::atomic<bool>& signalled);

// For a loop that could not do so itself. It sends the safe command in one step.
Result<> make_mirror_safe(const Path& path);

}  // namespace davit::rtc
