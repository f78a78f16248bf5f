// One `davit ckpt run`, from its journal entry to its exit status.
#pragma once

#include "ckpt/program/program.h"

namespace davit::ckpt::program {

struct Request {
  Path prefix;
  std::optional<JobId> continued_job;  // Whose checkpoints to use, if not this job's own.
  Duration interval{};
};

// For a process with one thread.
Result<int> run_program(const Request& request, Strings command);
// Whether checkpoints work on this host, for this user. The same holds for its caller.
Result<int> check_host();

}  // namespace davit::ckpt::program
