#pragma once

#include <atomic>
#include <memory>

#include "cli/framework/command_spec.h"

namespace davit::cli {

// take, calibrate and pack.
void add_calibration_commands(CommandSpec root);
// replay, size and bench.
void add_rtc_tools(CommandSpec root);
// run, start, stop, status, set, load and plot.
void add_loop_commands(CommandSpec root);

// From now on SIGINT, SIGTERM and SIGHUP only set this, so that the mirror can be made safe.
const std::atomic<bool>& catch_signals();

}  // namespace davit::cli
