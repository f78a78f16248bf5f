#include "ckpt/program/namespaces.h"

#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "common/os/accounts.h"

namespace davit::ckpt::program {
namespace {

// With more than these, CRIU would try what only the host's root may do.
constexpr std::array kCriuCapabilities{CAP_CHECKPOINT_RESTORE, CAP_SETPCAP, CAP_SYS_ADMIN,
                                       CAP_SYS_PTRACE};

Result<> set_inheritable(std::span<const int> capabilities) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  ::syscall(SYS_capget, &header, sets.data());
  for (auto& set : sets) set.inheritable = 0;
  for (const int one : capabilities) sets.at(CAP_TO_INDEX(one)).inheritable |= CAP_TO_MASK(one);
  bool done = ::syscall(SYS_capset, &header, sets.data()) == 0;
  for (const int one : capabilities) {
    done = done && ::prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, one, 0, 0) == 0;
  }
  return done ? Result<>() : fail_errno("cannot give CRIU its capabilities");
}

Result<> continue_clocks(const Clocks& from) {
  const Clocks here = read_clocks();
  // An offset counts from the host's clock, and this process may have one already.
  const Strings own = split(TRY(read_file("/proc/self/timens_offsets")), " \n");
  std::string offsets;
  for (const auto& [name, difference] : {std::pair("monotonic", from.monotonic - here.monotonic),
                                         {"boottime", from.boot - here.boot}}) {
    const auto line = std::ranges::find(own, name);
    if (own.end() - line < 3) return fail("the kernel shows no offset of the {} clock", name);
    const auto offset =
        std::chrono::seconds(parse_integer<std::int64_t>(line[1]).value_or(0)) +
        std::chrono::nanoseconds(parse_integer<std::int64_t>(line[2]).value_or(0) + difference);
    const auto whole = std::chrono::floor<std::chrono::seconds>(offset);
    offsets += fmt::format("{} {} {}\n", name, whole.count(), (offset - whole).count());
  }
  return write_in_place("/proc/self/timens_offsets", offsets);
}

int relay_signals_to(pid_t child) {
  const sigset_t signals = watched_signals();
  int status = 0;
  while (::waitpid(child, &status, WNOHANG) != child) {
    const int signal = ::sigwaitinfo(&signals, nullptr);
    if (signal > 0 && signal != SIGCHLD) ::kill(child, signal);
  }
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace

Clocks read_clocks() {
  const auto read = [](clockid_t clock) {
    timespec time{};
    ::clock_gettime(clock, &time);
    return (std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec)).count();
  };
  return {read(CLOCK_MONOTONIC), read(CLOCK_BOOTTIME)};
}

sigset_t watched_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU}) {
    sigaddset(&signals, signal);
  }
  return signals;
}

Result<std::optional<int>> enter_namespaces(const std::optional<Clocks>& clocks) {
  if (::geteuid() != 0) {
    TRY(about("this node does not let users make user namespaces", enter_user_namespace()));
  }
  if (::unshare(CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWTIME) != 0 ||
      ::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0) {
    return fail_errno("cannot create mount, pid and time namespaces");
  }
  if (clocks) TRY(continue_clocks(*clocks));
  const pid_t child = ::fork();
  if (child < 0) return fail_errno("cannot start a process");
  if (child > 0) return relay_signals_to(child);

  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) != 0) {
    return fail_errno("cannot mount /proc, as in a container that hides parts of it");
  }
  TRY(set_inheritable(kCriuCapabilities));
  return std::nullopt;
}

void drop_capabilities() { std::ignore = set_inheritable({}); }

Result<> cover(const Path& folder) {
  if (::mount("davit", folder.c_str(), "tmpfs", MS_NOSUID | MS_NODEV, "mode=700") == 0) return {};
  return fail_errno("cannot cover {}", folder.native());
}

}  // namespace davit::ckpt::program
