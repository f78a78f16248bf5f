#include "sim/sandbox/processes.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

namespace davit::sim {
namespace {

// "PID START_TIME", or nothing if the process and all its threads are dead.
std::string process_identity(pid_t pid) {
  const std::string stat = read_file(fmt::format("/proc/{}/stat", pid)).value_or("");
  const Strings fields = split(stat.substr(stat.rfind(')') + 1), " ");
  constexpr std::size_t kThreads = 17;
  constexpr std::size_t kStartTime = 19;
  if (fields.size() <= kStartTime || (fields[0] == "Z" && fields[kThreads] == "1")) return "";
  return fmt::format("{} {}\n", pid, fields[kStartTime]);
}

Result<> exec_detached(const Sandbox& sandbox, const std::string& name, const Command& command,
                       const std::function<Result<>()>& prepare) {
  ::setsid();
  TRY(replace_file(sandbox.run(name + ".pid"), process_identity(::getpid())));
  const Fd input = TRY(open_file("/dev/null", O_RDONLY));
  const Fd log = TRY(open_file(sandbox.log(name), O_WRONLY | O_CREAT | O_APPEND, 0644));
  ::dup2(input.get(), STDIN_FILENO);
  ::dup2(log.get(), STDOUT_FILENO);
  ::dup2(log.get(), STDERR_FILENO);
  // An inherited pipe would keep whoever reads our caller's output waiting for ever.
  for (const Path& link : list_folder("/proc/self/fd")) {
    const int fd = parse_integer<int>(link.filename().native()).value_or(0);
    if (fd > STDERR_FILENO) ::fcntl(fd, F_SETFD, FD_CLOEXEC);
  }
  TRY(prepare());
  if (::chdir(sandbox.dir.c_str()) != 0) return fail_errno("cannot enter {}", sandbox.dir.native());
  ::execvpe(command.arguments[0].c_str(), exec_array(command.arguments).data(),
            exec_array(command.environment).data());
  return fail_errno("cannot run {}", command.arguments[0]);
}

}  // namespace

Result<> start_process(const Sandbox& sandbox, const std::string& name, const Command& command,
                       const std::function<Result<>()>& prepare) {
  // The child reports an error here. A successful exec closes the pipe instead.
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("cannot create a pipe");
  const Fd errors(ends[0]);
  {
    const Fd report(ends[1]);
    const pid_t child = ::fork();
    if (child < 0) return fail_errno("cannot fork");
    if (child == 0) {
      std::ignore =
          write_all(report, exec_detached(sandbox, name, command, prepare).error().message);
      ::_exit(1);
    }
  }
  const std::string error = TRY(read_rest(errors));
  return error.empty() ? Result<>() : fail("cannot start {}: {}", name, error);
}

std::optional<pid_t> running_process(const Sandbox& sandbox, const std::string& name) {
  const std::string recorded = read_file(sandbox.run(name + ".pid")).value_or("");
  const auto pid = parse_integer<pid_t>(recorded.substr(0, recorded.find(' ')));
  return pid && process_identity(*pid) == recorded ? pid : std::nullopt;
}

Result<> kill_process(const Sandbox& sandbox, const std::string& name) {
  const Instant deadline = now() + 10s;
  while (const auto pid = running_process(sandbox, name)) {
    if (::kill(*pid, SIGKILL) != 0 && errno != ESRCH) return fail_errno("cannot kill {}", name);
    if (now() > deadline) return fail("{} does not die", name);
    std::this_thread::sleep_for(2ms);
  }
  return {};
}

}  // namespace davit::sim
