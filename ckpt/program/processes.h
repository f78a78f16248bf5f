// The program's processes. Only the first process of their pid namespace may call any of this.
#pragma once

#include <functional>

#include "common/clock.h"
#include "common/os/files.h"
#include "common/text.h"

namespace davit::ckpt::program {

Path proc_folder(pid_t pid);
// All but this one.
std::vector<pid_t> list_processes();
std::uint64_t resident_bytes();

struct MemoryArea {
  std::uint64_t start = 0;
  std::uint64_t size = 0;
  std::string permissions;
  std::string path;
};
// Those that are backed by a file.
Result<std::vector<MemoryArea>> mapped_files(pid_t pid);

Result<pid_t> last_pid();
Result<> set_last_pid(pid_t pid);

// Starts the root of a tree, in a session of its own and with a pid that no helper of a later
// restore will have taken. The child calls `prepare` first.
Result<pid_t> start_tree(const Strings& command, const Strings& environment,
                         const std::function<void()>& prepare);

// Returns those that were stopped already.
Result<std::vector<pid_t>> stop_all();
// Waits for those that are on their way there.
Result<> expect_all_stopped();
void continue_all_but(const std::vector<pid_t>& stopped);
void kill_all();
// Collects all children that have ended. Gives the root's status if it is among them.
std::optional<int> reap(pid_t root);

// Lets one thread of a stopped process run, and holds the others for as long as this lives.
class LoneThread {
 public:
  static Result<LoneThread> wake(pid_t process, pid_t thread);
  LoneThread(LoneThread&&) = default;
  ~LoneThread();

  // For a thread that has been told to stop its process again.
  Result<> await_stop() const;

 private:
  LoneThread(pid_t process, pid_t thread) : process_(process), thread_(thread) {}
  pid_t process_;
  pid_t thread_;
  std::vector<pid_t> held_;
};

}  // namespace davit::ckpt::program
