#pragma once

#include <atomic>
#include <memory>

#include "cli/framework/command_spec.h"

namespace davit::cli {

// replay, calibrate, size and bench.
void add_rtc_tools(CommandSpec root);
// run, start, stop, status, set and load.
void add_loop_commands(CommandSpec root);

// From now on SIGINT, SIGTERM and SIGHUP only set this, so that the mirror can be made safe.
const std::atomic<bool>& catch_signals();

}  // namespace davit::cli
