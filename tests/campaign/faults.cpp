#include "tests/campaign/faults.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <thread>

namespace davit::test::campaign {
namespace {

// Each is "HOW WHAT". Every one comes up before any comes twice.
const Strings kFaults{"kill manager",    "failover manager", "cut manager",   "fill manager",
                      "kill slurmctld",  "kill agent",       "kill slurmd",   "reboot node",
                      "cut agent",       "freeze manager",   "fill state",    "fill run",
                      "load-fails card", "hangs card",       "vanishes card", "overheats card",
                      "trips card",      "kill agent"};

// Shuts down the TCP connections that a process has, through copies of its own descriptors.
void cut_connections_of(pid_t pid) {
  const Fd process(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  for (const Path& link : list_folder(fmt::format("/proc/{}/fd", pid))) {
    const Fd copy(
        static_cast<int>(::syscall(SYS_pidfd_getfd, process.get(), std::stoi(link.filename()), 0)));
    if (!copy && errno != EBADF) throw std::runtime_error("cannot reach a daemon's connections");
    sockaddr_storage peer{};
    socklen_t size = sizeof peer;
    if (::getpeername(copy.get(), reinterpret_cast<sockaddr*>(&peer), &size) == 0 &&
        (peer.ss_family == AF_INET || peer.ss_family == AF_INET6)) {
      ::shutdown(copy.get(), SHUT_RDWR);
    }
  }
}

void repeat_for(Duration length, const std::function<void()>& action) {
  for (const Instant end = now() + length; now() < end; std::this_thread::sleep_for(50ms)) action();
}

}  // namespace

void Saboteur::strike(Dice& dice) {
  if (deck_.empty()) dice.shuffle(deck_ = kFaults);
  Fault fault{deck_.back(), dice.one_of(kBusyNodes), Duration(dice.between(500, 6000))};
  deck_.pop_back();
  if (fault.kind.ends_with("manager")) fault.node = "manager";
  if (fault.kind.ends_with("slurmctld")) fault.node = "slurmctld";
  std::future<void>& lasting = lasting_[fault.node];
  if (lasting.valid()) lasting.get();
  ++counts_[fault.kind];
  lasting = std::async(std::launch::async, [this, fault] {
    stage_.note(fmt::format("fault begins: {}, {}", fault.kind, fault.node));
    inflict(fault);
    stage_.note(fmt::format("fault is over: {}, {}", fault.kind, fault.node));
  });
}

void Saboteur::await_mending() {
  for (auto& [host, lasting] : lasting_) {
    if (lasting.valid()) lasting.get();
  }
}

void Saboteur::inflict(const Fault& fault) const {
  const Strings words = split(fault.kind, " ");
  const std::string& how = words[0];
  const std::string& what = words[1];
  const auto on_its_node = [&](const char* separator) {
    return what == fault.node ? what : what + separator + fault.node;
  };
  const auto wait = [&] { std::this_thread::sleep_for(fault.length); };

  if (how == "kill") {
    stage_.sandbox("kill", on_its_node(":"));
    wait();
    stage_.sandbox("start", on_its_node(":"));
  } else if (how == "failover") {
    stage_.sandbox("failover", "");
  } else if (how == "reboot") {
    stage_.sandbox("reboot", fault.node);
  } else if (how == "cut") {
    const pid_t pid = stage_.pid_of(on_its_node("-"));
    repeat_for(fault.length, [&] { cut_connections_of(pid); });
  } else if (how == "freeze") {
    // To its peers this is a network that drops every packet and says nothing.
    const pid_t pid = stage_.pid_of(what);
    ::kill(pid, SIGSTOP);
    wait();
    ::kill(pid, SIGCONT);
  } else if (how == "fill") {
    const Path ballast =
        stage_.box() / (what == fault.node ? what : fault.node + "/" + what) / "ballast";
    stage_.ok("! cat /dev/zero >" + ballast.native());
    wait();
    remove_file(ballast);
  } else {
    stage_.sandbox("fault", fmt::format("{} {} {}", fault.node, kFragileCard, how));
    wait();
    stage_.sandbox("fault", fmt::format("{} {} none", fault.node, kFragileCard));
  }
}

}  // namespace davit::test::campaign
