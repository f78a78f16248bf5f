#include "tests/campaign/stage.h"

#include <sched.h>
#include <sys/mount.h>

#include <fstream>
#include <thread>

namespace davit::test::campaign {

// Slurm keeps ended jobs, and notices a lost node or launch in seconds instead of minutes.
Stage::Stage()
    : sandbox_(fmt::format(
          "--nodes {} --cards {} --slurm-conf MinJobAge=50000 "
          "--slurm-conf KillWait=5 --slurm-conf SlurmdTimeout=30 --slurm-conf BatchStartTimeout=20",
          kBusyNodes.size() + 1, kCards)) {
  must(make_folder(evidence(), 01777));
  for (const char* program : {"campaign-witness", "card-probe"}) {
    std::filesystem::copy_file(build_dir() / "tests" / program, box() / "bin" / program);
  }
  sandbox("kill", "manager");
  put_on_small_disk(box() / "manager");
  ok(fmt::format(R"(sed -i 's/^auto_flash = true/own_images = true/' $BOX/etc/manager.toml
    printf '[[zone]]\nname="lab"\nnodes="{}"\nauto_flash=true\nshell_min_stay="1s"\n' \
      >>$BOX/etc/manager.toml)",
                 kLabNode));
  sandbox("start", "manager");
  for (const std::string& node : kBusyNodes) {
    sandbox("kill", "agent:" + node);
    put_on_small_disk(box() / node / "state");
    put_on_small_disk(box() / node / "run");
    sandbox("exec", fmt::format("{0} -- mount --bind $BOX/{0}/run $BOX/run/davit", node));
    // Its fragile card breaks more often than a real one would be allowed to.
    ok(fmt::format("sed -i '/^.cards.$/a flap_limit = 100' $BOX/etc/agent-{}.toml", node));
    sandbox("start", "agent:" + node);
  }
}

Stage::~Stage() {
  for (const Path& disk : disks_) ::umount2(disk.c_str(), MNT_DETACH);
}

void Stage::put_on_small_disk(const Path& folder) {
  disks_.push_back(folder);
  ok(fmt::format(
      "set -e; cp -a {0} moved; mount -t tmpfs -o size=32M disk {0}; cp -a moved/. {0}; "
      "rm -r moved",
      folder.native()));
}

std::string Stage::ok(const std::string& command, const std::string& user) const {
  const Finished done = sh(command, user);
  if (done.status != 0) throw std::runtime_error(command + " failed: " + done.out + done.err);
  return std::string(trim(done.out));
}

std::string Stage::insist(const std::string& command, const std::string& user) const {
  for (const Instant deadline = now() + 2min; now() < deadline;
       std::this_thread::sleep_for(500ms)) {
    if (const Finished done = sh(command, user); done.status == 0) {
      return std::string(trim(done.out));
    }
  }
  return ok(command, user);
}

void Stage::resume_what_slurm_drained() const {
  sh(
      fmt::format("sinfo -hN -o '%N %E' | awk '/{}|Prolog error/ {{ print $1 }}' | "
                  "xargs -I@ scontrol update node=@ state=resume",
                  kLaunchedTwice));
}

void Stage::sandbox(const std::string& verb, const std::string& arguments) const {
  insist(fmt::format("davit sandbox {} $BOX {}", verb, arguments));
}

pid_t Stage::pid_of(const std::string& process) const {
  return std::stoi(must(read_file(box() / "run" / (process + ".pid"))));
}

void Stage::note(const std::string& line) const {
  const std::scoped_lock lock(journal_);
  const WallTime time = wall_now();
  std::ofstream(work() / "journal", std::ios::app)
      << fmt::format("{}.{:03} {} {}\n", format_time(time), unix_ms(time) % 1000,
                     now().time_since_epoch() / 1us, line);
}

void enter_own_mount_namespace() {
  if (::unshare(CLONE_NEWNS) != 0 || ::mount("", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
      ::mount("", "/", nullptr, MS_REC | MS_SHARED, nullptr) != 0) {
    throw std::runtime_error("cannot create a mount namespace; this needs root");
  }
}

}  // namespace davit::test::campaign
