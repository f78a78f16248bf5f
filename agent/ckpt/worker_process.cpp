#include "agent/ckpt/worker_process.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "common/os/layout.h"
#include "common/os/subprocess.h"

namespace davit::agent::checkpoints {

Result<WorkerProcess> WorkerProcess::start(const Account& account, const Strings& arguments,
                                           const Fd& input) {
  Strings command{Layout::of_this_program().private_file("davit-ckpt-worker"),
                  std::to_string(account.user), fmt::format("{}", fmt::join(account.groups, ",")),
                  std::to_string(account.umask)};
  command.insert(command.end(), arguments.begin(), arguments.end());
  // Unlike a pipe, this neither fills up nor breaks.
  Fd output(::memfd_create("davit-ckpt-worker", MFD_CLOEXEC));
  if (!output) return fail_errno("cannot start a worker");

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, (input ? input : output).get(), STDIN_FILENO);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_adddup2(&files, output.get(), stream);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  const sigset_t none_blocked{};
  posix_spawnattr_setsigmask(&attributes, &none_blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);
  pid_t pid = 0;
  errno = ::posix_spawn(&pid, command[0].c_str(), &files, &attributes, exec_array(command).data(),
                        exec_array({}).data());
  Result<WorkerProcess> child = WorkerProcess(pid, std::move(output));
  if (errno != 0) child = fail_errno("cannot run {}", command[0]);
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  return child;
}

std::optional<WorkerProcess::Exit> WorkerProcess::poll() const {
  int status = 0;
  if (::waitpid(pid_, &status, WNOHANG) == 0) return std::nullopt;
  std::array<char, 2048> text{};
  const ssize_t length = std::max<ssize_t>(::pread(output_.get(), text.data(), text.size(), 0), 0);
  std::string output = printable(join(split({text.data(), text.data() + length}, "\n"), "; "));
  if (WIFSIGNALED(status)) output = fmt::format("it was ended by signal {}", WTERMSIG(status));
  return Exit{status == 0, std::move(output)};
}

void WorkerProcess::kill() const { ::kill(pid_, SIGKILL); }

}  // namespace davit::agent::checkpoints
