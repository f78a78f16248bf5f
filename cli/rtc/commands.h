#pragma once

#include <atomic>
#include <memory>

#include "cli/framework/command_spec.h"

namespace davit::cli {

// `Command` holds its options, and has `declare(CommandSpec)` and `run(Arguments)`.
template <class Command>
void add_command(const CommandSpec& root, const char* name, const char* help) {
  const auto command = std::make_shared<Command>();
  command->declare(
      root.command(name, help, [command](const Arguments& given) { return command->run(given); }));
}

// replay, calibrate, size and bench.
void add_rtc_tools(CommandSpec root);
// run, start, stop, status, set and load.
void add_loop_commands(CommandSpec root);

// From now on SIGINT, SIGTERM and SIGHUP only set this, so that the mirror can be made safe.
const std::atomic<bool>& catch_signals();

}  // namespace davit::cli
