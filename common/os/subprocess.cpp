#include "common/os/subprocess.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "common/os/files.h"

namespace davit {
namespace {

constexpr std::size_t kKeptOutput = 1 << 20;

Result<pid_t> spawn(const Command& command, const Fd& out, const Fd& err) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, out.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, err.get(), STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  if (command.input >= 0) ::posix_spawn_file_actions_adddup2(&actions, command.input, STDIN_FILENO);

  // Daemons block and ignore signals, which a child would inherit.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);

  const Strings environment = environment_with(command.environment);
  pid_t pid = 0;
  const int error =
      ::posix_spawnp(&pid, command.arguments.at(0).c_str(), &actions, &attributes,
                     exec_array(command.arguments).data(), exec_array(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (error == 0) return pid;
  errno = error;
  return fail_errno("cannot run {}", command.arguments[0]);
}

// Reads both pipes until they close or the deadline passes.
void collect_output(const Command& command, const Fd& out, const Fd& err, Finished& finished,
                    Instant& deadline) {
  std::array<pollfd, 2> pipes{{{out.get(), POLLIN, 0}, {err.get(), POLLIN, 0}}};
  std::array<char, 16384> buffer{};
  while ((pipes[0].fd >= 0 || pipes[1].fd >= 0) && now() < deadline) {
    if (command.abandoned && command.abandoned()) deadline = now();
    const auto wait = std::min<Duration>(time_left(deadline), command.abandoned ? 50ms : 1h);
    if (::poll(pipes.data(), pipes.size(), static_cast<int>(wait.count())) <= 0) continue;
    for (pollfd& pipe : pipes) {
      if (pipe.revents == 0) continue;
      const bool is_out = pipe.fd == out.get();
      const std::string_view piece = read_some(is_out ? out : err, buffer).value_or("");
      std::string& text = is_out ? finished.out : finished.err;
      text += piece;
      if (text.size() > kKeptOutput) text.erase(0, text.size() - kKeptOutput);
      if (piece.empty()) pipe.fd = -1;
    }
  }
}

std::optional<int> await_exit(pid_t pid, Instant deadline) {
  for (useconds_t pause = 100;; pause = std::min(pause * 2, 20000U)) {
    int status = 0;
    if (::waitpid(pid, &status, WNOHANG) == pid) {
      return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    }
    if (now() >= deadline) return std::nullopt;
    ::usleep(pause);
  }
}

}  // namespace

Result<Pipe> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("cannot create a pipe");
  return Pipe{Fd(ends[0]), Fd(ends[1])};
}

std::vector<char*> exec_array(const Strings& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const auto& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Strings environment_with(const Strings& overrides) {
  Strings environment = overrides;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    const auto same_name = [name = variable.substr(0, variable.find('=') + 1)](const auto& other) {
      return other.starts_with(name);
    };
    if (std::ranges::none_of(overrides, same_name)) environment.emplace_back(variable);
  }
  return environment;
}

Result<Finished> run_command(const Command& command, Instant deadline) {
  Pipe out = TRY(make_pipe());
  Pipe err = TRY(make_pipe());
  const pid_t pid = TRY(spawn(command, out.write_end, err.write_end));
  out.write_end = Fd();
  err.write_end = Fd();

  Finished finished;
  collect_output(command, out.read_end, err.read_end, finished, deadline);
  if (const auto status = await_exit(pid, deadline)) {
    finished.status = *status;
    return finished;
  }
  ::kill(-pid, SIGKILL);
  // A process that is stuck inside a driver outlives SIGKILL. A zombie costs less than a caller
  // that is stuck with it.
  await_exit(pid, now() + 1s);
  return fail(ErrorKind::timeout, "{} did not finish in time",
              Path(command.arguments[0]).filename().native());
}

Result<std::string> output_of(const Command& command, Instant deadline) {
  Finished finished = TRY(run_command(command, deadline));
  if (finished.status == 0) return std::move(finished.out);
  return fail("{} ended with status {}: {}", Path(command.arguments[0]).filename().native(),
              finished.status, trim(finished.err));
}

}  // namespace davit
