#include "tests/unit/ckpt/faults.h"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <stdexcept>

namespace davit::ckpt::testing {
namespace {

constexpr int kStatusIfReached = 10;
constexpr int kStatusIfNotReached = 11;
bool armed = false;
Fault armed_fault = Fault::kill;
std::atomic<int> steps_left;
std::function<void(int)> lock_watcher;

// Returns whether the call may go ahead.
bool take_step(bool needs_space) {
  if (!armed || (armed_fault == Fault::full_disk && !needs_space) || --steps_left > 0) return true;
  if (armed_fault == Fault::kill) ::kill(::getpid(), SIGKILL);
  errno = ENOSPC;
  return false;
}

}  // namespace

bool run_with_fault(Fault fault, int step, const std::function<void()>& work) {
  const pid_t child = ::fork();
  if (child == 0) {
    armed = true;
    armed_fault = fault;
    steps_left = step;
    try {
      work();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s\n", error.what());
      ::_exit(1);
    }
    ::_exit(steps_left > 0 ? kStatusIfNotReached : kStatusIfReached);
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) return true;
  if (!WIFEXITED(status) || WEXITSTATUS(status) < kStatusIfReached) {
    throw std::runtime_error("the child failed at step " + std::to_string(step));
  }
  return WEXITSTATUS(status) == kStatusIfReached;
}

void watch_locks(std::function<void(int)> seen) { lock_watcher = std::move(seen); }

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,bugprone-macro-parentheses)
#define DAVIT_STEP(type, name, parameters, arguments, needs_space) \
  extern "C" type __real_##name parameters;                        \
  extern "C" type __wrap_##name parameters {                       \
    return take_step(needs_space) ? __real_##name arguments : -1;  \
  }
DAVIT_STEP(int, ftruncate, (int fd, off_t size), (fd, size), false)
DAVIT_STEP(int, link, (const char* from, const char* to), (from, to), true)
DAVIT_STEP(int, mkdir, (const char* path, mode_t mode), (path, mode), ::access(path, F_OK) != 0)
DAVIT_STEP(int, rename, (const char* from, const char* to), (from, to), false)
DAVIT_STEP(int, rmdir, (const char* path), (path), false)
DAVIT_STEP(int, unlink, (const char* path), (path), false)
DAVIT_STEP(ssize_t, write, (int fd, const void* bytes, size_t size), (fd, bytes, size), true)
DAVIT_STEP(ssize_t, pwrite, (int fd, const void* bytes, size_t size, off_t offset),
           (fd, bytes, size, offset), true)

extern "C" int __real_flock(int fd, int operation);
extern "C" int __wrap_flock(int fd, int operation) {
  if (lock_watcher) lock_watcher(fd);
  return __real_flock(fd, operation);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,bugprone-macro-parentheses)

}  // namespace davit::ckpt::testing
