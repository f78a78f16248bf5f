#pragma once

#include <atomic>

#include "common/files.h"

namespace davit::rtc {

// Runs the loop that `path` describes, as one of the ranks if there are several, until it is asked
// to stop or `signalled` is set. It starts open, and ends with the mirror safe.
Result<> run_loop(const Path& path, const std::atomic<bool>& signalled);

}  // namespace davit::rtc
