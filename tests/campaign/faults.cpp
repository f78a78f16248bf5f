#include "tests/campaign/faults.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <SQLiteCpp/Database.h>
#include <csignal>
#include <thread>

namespace davit::test::campaign {
namespace {

// Each is "HOW WHAT". Every one comes up before any comes twice.
const Strings kFaults{
    "kill manager",        "failover manager", "cut manager",      "fill manager",
    "kill slurmctld",      "kill agent",       "kill slurmd",      "reboot node",
    "cut agent",           "freeze manager",   "fill state",       "fill run",
    "load-fails card",     "hangs card",       "vanishes card",    "overheats card",
    "trips card",          "kill agent",       "bad-page manager", "bad-image manager",
    "bad-version manager", "restore manager",  "clock manager",    "clock agent",
    "read-only state"};

constexpr std::size_t kPageSize = 4096;
// Slurm takes a job for still starting, and leaves it on a node that is back sooner than this.
constexpr Duration kBootTime = 31s;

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

std::string davitd() {
  return (test_prefix() / "bin/davitd").native() + " --config $BOX/etc/manager.toml";
}

void repeat_for(Duration length, const std::function<void()>& action) {
  for (const Instant end = now() + length; now() < end; std::this_thread::sleep_for(50ms)) action();
}

}  // namespace

void Saboteur::strike(Dice& dice) {
  if (deck_.empty()) dice.shuffle(deck_ = kFaults);
  Fault fault{deck_.back(), dice.one_of(kBusyNodes), Duration(dice.between(500, 6000))};
  deck_.pop_back();
  for (const std::string& other : kBusyNodes) {
    if (rebooting_until_[fault.node] > now()) fault.node = other;
  }
  if (fault.kind == "reboot node") rebooting_until_[fault.node] = now() + kBootTime;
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
    stage_.sandbox("kill", on_its_node(":"));
    std::this_thread::sleep_for(kBootTime);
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
  } else if (how == "bad-page") {
    damage_page(fault);
  } else if (how == "bad-image") {
    damage_image(fault);
  } else if (how == "bad-version") {
    add_bad_version(fault);
  } else if (how == "restore") {
    restore_backup();
  } else if (how == "clock") {
    jump_clock(fault, what);
  } else if (how == "read-only") {
    stage_.sandbox(
        "exec", fmt::format("{0} -- mount --bind -o ro $BOX/{0}/state $BOX/{0}/state", fault.node));
    wait();
    stage_.sandbox("exec", fmt::format("{0} -- umount -l $BOX/{0}/state", fault.node));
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

// The disk gives zeros for a page, and later the page again.
void Saboteur::damage_page(const Fault& fault) const {
  stage_.sandbox("kill", "manager");
  const Path file = stage_.box() / "manager/store/davit.db";
  const int page =
      SQLite::Database(file.native(), SQLite::OPEN_READWRITE)
          .execAndGet("SELECT rootpage FROM sqlite_master WHERE name = 'firmware_limits'")
          .getInt();
  const std::string whole = must(read_file(file));
  must(write_in_place(
      file, std::string(whole).replace((page - 1) * kPageSize, kPageSize, kPageSize, '\0')));
  stage_.ok(fmt::format("timeout 60 {} 2>&1 | grep -- --restore", davitd()));
  std::this_thread::sleep_for(fault.length);
  must(write_in_place(file, whole));
  stage_.sandbox("start", "manager");
}

// If no node has returned it by the end, the administrator does.
void Saboteur::damage_image(const Fault& fault) const {
  const std::string stored =
      "$BOX/manager/store/images/$(sha256sum <matmul.xclbin | cut -c-64).xclbin";
  stage_.ok("printf rot | dd bs=1 seek=900 conv=notrunc of=" + stored);
  std::this_thread::sleep_for(fault.length);
  stage_.insist("cmp matmul.xclbin " + stored + " || davit fw add matmul matmul.xclbin");
}

// Its jobs would rightly fail, so none is submitted while it is current.
void Saboteur::add_bad_version(const Fault& fault) const {
  const auto held = stage_.hold_submissions();
  stage_.ok(fmt::format("davit sandbox image nonsense bad.xclbin --kernel vadd --padding {}",
                        fault.length.count()));
  const std::string bad = stage_.insist("davit fw add vadd bad.xclbin | grep -o 'vadd@[0-9]*'");
  std::this_thread::sleep_for(fault.length);
  stage_.insist("davit fw retire " + bad);
}

void Saboteur::restore_backup() const {
  const auto held = stage_.hold_catalog();
  stage_.insist("davit backup saved --force");
  stage_.sandbox("kill", "manager");
  stage_.ok(davitd() + " --restore saved --force && rm -r $BOX/manager/store/replaced-*");
  stage_.sandbox("start", "manager");
}

// Only the daemon's own clock jumps, so it is run under libfaketime meanwhile.
void Saboteur::jump_clock(const Fault& fault, const std::string& daemon) const {
  const bool is_agent = daemon == "agent";
  const std::string name = is_agent ? "agent:" + fault.node : daemon;
  const std::string command =
      is_agent ? fmt::format("{} --config $BOX/etc/agent-{}.toml",
                             (test_prefix() / "bin/davit-agent").native(), fault.node)
               : davitd();
  stage_.sandbox("kill", name);
  stage_.ok(fmt::format(
      R"(set -e; echo +0 >clock-{0}
         {1} sh -c 'LD_PRELOAD=$LD_PRELOAD:$(ls /usr/lib/*/faketime/libfaketimeMT.so.1) \
           FAKETIME_TIMESTAMP_FILE=$0 FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1 \
           FAKETIME_FORCE_MONOTONIC_FIX=0 NO_FAKE_STAT=1 exec "$@"' $PWD/clock-{0} {2} \
           >>$BOX/log/{3}.log 2>&1 &
         sleep 2; echo +30d >clock-{0}; sleep {4}; echo +0 >clock-{0}; sleep 1
         kill -KILL $!; wait)",
      fault.node, is_agent ? fmt::format("davit sandbox exec $BOX {} --", fault.node) : "", command,
      is_agent ? "agent-" + fault.node : daemon, 1 + (fault.length / 1s)));
  stage_.sandbox("start", name);
}

}  // namespace davit::test::campaign
