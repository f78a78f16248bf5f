#pragma once

#include <functional>

#include "common/clock.h"
#include "common/os/files.h"
#include "common/text.h"

namespace davit {

struct Command {
  Strings arguments;                // The first is looked up in PATH. No shell is involved.
  Strings environment;              // NAME=VALUE, over this process's own.
  int input = -1;                   // A descriptor to be its standard input, in place of /dev/null.
  std::function<bool()> abandoned;  // Asked now and then. True ends it as the deadline does.
};

struct Finished {
  int status = 0;  // 128 + N after signal N.
  std::string out;
  std::string err;
};

// Runs `command` in a process group of its own, and keeps the last MiB of each
// output. At the deadline the group is killed and the call fails with `timeout`.
Result<Finished> run_command(const Command& command, Instant deadline);

// Also fails if the status is not 0, with what the command wrote to standard error.
Result<std::string> output_of(const Command& command, Instant deadline);

struct Pipe {
  Fd read_end;
  Fd write_end;
};
Result<Pipe> make_pipe();

// The null-terminated array that exec takes. It points into `strings`.
std::vector<char*> exec_array(const Strings& strings);
Strings environment_with(const Strings& overrides);

}  // namespace davit
