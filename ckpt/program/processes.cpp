#include "ckpt/program/processes.h"

#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "ckpt/program/namespaces.h"
#include "common/os/subprocess.h"

namespace davit::ckpt::program {
namespace {

constexpr const char* kLastPid = "/proc/sys/kernel/ns_last_pid";
// When pids wrap around, the kernel leaves out those up to here.
constexpr pid_t kReservedPids = 300;
constexpr Duration kStopPatience = 30s;

std::vector<pid_t> numbers_in(const Path& folder) {
  std::vector<pid_t> numbers;
  for (const Path& entry : list_folder(folder)) {
    if (const auto number = parse_integer<pid_t>(entry.filename().native())) {
      numbers.push_back(*number);
    }
  }
  return numbers;
}

std::vector<pid_t> threads_of(pid_t process) { return numbers_in(proc_folder(process) / "task"); }

// The letter that ps shows, or X if it is gone.
char state_of(pid_t thread) {
  const std::string line = read_file(proc_folder(thread) / "stat").value_or("");
  const std::size_t name_end = line.rfind(") ");
  return name_end == std::string::npos ? 'X' : line[name_end + 2];
}

bool stands_still(pid_t thread) { return contains(std::string_view("TZX"), state_of(thread)); }

bool all_stopped() {
  return std::ranges::all_of(list_processes(), [](pid_t process) {
    return std::ranges::all_of(threads_of(process), stands_still);
  });
}

bool holds_within(Duration patience, const std::function<bool()>& condition) {
  const Instant deadline = now() + patience;
  for (auto pause = 100us; !condition(); pause = std::min(pause * 2, 20'000us)) {
    if (now() > deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

}  // namespace

Path proc_folder(pid_t pid) { return fmt::format("/proc/{}", pid); }

std::vector<pid_t> list_processes() {
  std::vector<pid_t> processes = numbers_in("/proc");
  std::erase(processes, ::getpid());
  return processes;
}

std::uint64_t resident_bytes() {
  std::uint64_t pages = 0;
  for (const pid_t pid : list_processes()) {
    const Strings sizes = split(read_file(proc_folder(pid) / "statm").value_or(""), " ");
    if (sizes.size() > 1) pages += parse_integer<std::uint64_t>(sizes[1]).value_or(0);
  }
  return pages * ::getpagesize();
}

Result<std::vector<MemoryArea>> mapped_files(pid_t pid) {
  std::vector<MemoryArea> areas;
  for (const std::string& line : split(TRY(read_file(proc_folder(pid) / "maps")), "\n")) {
    const std::size_t path = line.find('/');
    if (path == std::string::npos) continue;
    const Strings words = split(line.substr(0, path), "- ");
    const auto start = parse_integer<std::uint64_t>(words.at(0), 16).value_or(0);
    const auto end = parse_integer<std::uint64_t>(words.at(1), 16).value_or(0);
    areas.push_back({start, end - start, line.substr(line.find(' ') + 1, 4), line.substr(path)});
  }
  return areas;
}

Result<pid_t> last_pid() {
  return parse_integer<pid_t>(trim(TRY(read_file(kLastPid)))).value_or(kReservedPids);
}

Result<> set_last_pid(pid_t pid) { return write_in_place(kLastPid, std::to_string(pid)); }

Result<pid_t> start_tree(const Strings& command, const Strings& environment,
                         const std::function<void()>& prepare) {
  TRY(set_last_pid(kReservedPids));
  const std::vector<char*> arguments = exec_array(command);
  const std::vector<char*> variables = exec_array(environment);
  Pipe started = TRY(make_pipe());
  const pid_t root = ::fork();
  if (root < 0) return fail_errno("cannot start a process");
  if (root > 0) {
    started.write_end = Fd();
    TRY(read_rest(started.read_end));  // Its exec closes the other end.
    return root;
  }
  ::setsid();
  prepare();
  drop_capabilities();
  ::execve(arguments[0], arguments.data(), variables.data());
  std::perror(arguments[0]);
  ::_exit(126);
}

Result<> expect_all_stopped() {
  if (holds_within(kStopPatience, all_stopped)) return {};
  return fail("something has sent it SIGCONT while it had to stand still");
}

Result<std::vector<pid_t>> stop_all() {
  std::vector<pid_t> stopped = list_processes();
  std::erase_if(stopped, [](pid_t pid) { return state_of(pid) != 'T'; });
  // The parent of a vfork cannot stop until its child has gone on to exec.
  for (Duration patience = 50ms; patience < kStopPatience; patience *= 2) {
    ::kill(-1, SIGSTOP);
    if (holds_within(patience, all_stopped)) return stopped;
    continue_all_but(stopped);
    std::this_thread::sleep_for(patience / 4);
  }
  return fail("one of its processes does not stop, as if it waited for a file server");
}

void continue_all_but(const std::vector<pid_t>& stopped) {
  std::vector<pid_t> processes = list_processes();
  // Children mostly have the higher pids, and a shell with job control must not see them stopped.
  std::ranges::sort(processes, std::greater());
  for (const pid_t pid : processes) {
    if (!contains(stopped, pid)) ::kill(pid, SIGCONT);
  }
}

void kill_all() {
  ::kill(-1, SIGKILL);
  while (::waitpid(-1, nullptr, __WALL) > 0) {
  }
}

std::optional<int> reap(pid_t root) {
  std::optional<int> outcome;
  int status = 0;
  for (pid_t ended = 0; (ended = ::waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
    if (ended == root) outcome = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }
  return outcome;
}

// A traced thread stays in its stop until its tracer lets go, whatever SIGCONT does to the others.
Result<LoneThread> LoneThread::wake(pid_t process, pid_t thread) {
  LoneThread lone(process, thread);
  for (const pid_t other : threads_of(process)) {
    if (other == thread) continue;
    if (::ptrace(PTRACE_SEIZE, other, nullptr, nullptr) != 0) {
      return fail_errno("cannot hold a thread of process {}", process);
    }
    lone.held_.push_back(other);
    ::ptrace(PTRACE_INTERRUPT, other, nullptr, nullptr);
    ::waitpid(other, nullptr, __WALL);
  }
  ::kill(process, SIGCONT);
  return lone;
}

LoneThread::~LoneThread() {
  for (const pid_t thread : held_) ::ptrace(PTRACE_DETACH, thread, nullptr, nullptr);
}

Result<> LoneThread::await_stop() const {
  if (holds_within(kStopPatience, [&] { return stands_still(thread_); })) return {};
  return fail("process {} does not stop", process_);
}

}  // namespace davit::ckpt::program
