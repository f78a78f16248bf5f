#pragma once

#include <sys/types.h>

#include <optional>

#include "common/os/files.h"
#include "common/text.h"

namespace davit::agent::checkpoints {

// Whom a worker acts as.
struct Account {
  uid_t user = 0;
  std::vector<gid_t> groups;  // The first is the job's.
  mode_t umask = 077;
};

// A davit-ckpt-worker. It lives on if the agent dies.
class WorkerProcess {
 public:
  static Result<WorkerProcess> start(const Account& account, const Strings& arguments,
                                     const Fd& input);

  struct Exit {
    bool success = false;
    std::string output;
  };
  // Nothing while it runs. Call no function after it has ended.
  std::optional<Exit> poll() const;
  void kill() const;

 private:
  WorkerProcess(pid_t pid, Fd output) : pid_(pid), output_(std::move(output)) {}
  pid_t pid_;
  Fd output_;
};

}  // namespace davit::agent::checkpoints
