#include <sys/socket.h>
#include <sys/un.h>

#include <array>

#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

// Stands where systemd would, at the other end of $NOTIFY_SOCKET.
class NotifySocket {
 public:
  explicit NotifySocket(const Path& path) : fd_(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {
    sockaddr_un address{.sun_family = AF_UNIX};
    std::ranges::copy(path.native(), address.sun_path);
    EXPECT_EQ(::bind(fd_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  }

  bool hears(std::string_view wanted) const {
    return eventually([&] {
      std::array<char, 256> message{};
      while (::recv(fd_.get(), message.data(), message.size() - 1, MSG_DONTWAIT) > 0) {
        if (std::exchange(message, {}).data() == wanted) return true;
      }
      return false;
    });
  }

 private:
  Fd fd_;
};

using Service = Cluster;

TEST_F(Service, BothDaemonsSpeakSystemdsProtocolAndLogForJournald) {
  up("--nodes 1");
  const std::string bin = test_prefix() / "bin";
  for (const auto& [name, command] :
       {std::pair("manager", bin + "/davitd --config $BOX/etc/manager.toml"),
        {"agent:n1", "davit sandbox exec $BOX n1 -- " + bin +
                         "/davit-agent --config $BOX/etc/agent-n1.toml"}}) {
    sandbox("kill", name);
    ok("rm -f notify");
    const NotifySocket systemd(work() / "notify");
    const std::string pid =
        ok("NOTIFY_SOCKET=$PWD/notify WATCHDOG_USEC=300000 JOURNAL_STREAM=1:1 " + command +
           " >journal 2>&1 & echo $!");
    EXPECT_TRUE(systemd.hears("READY=1"));
    EXPECT_TRUE(systemd.hears("WATCHDOG=1"));
    EXPECT_THAT(refused(command), HasSubstr("is in use by another process"));
    ok("kill -HUP " + pid);
    EXPECT_TRUE(systemd.hears("RELOADING=1"));
    EXPECT_TRUE(systemd.hears("READY=1"));
    ok("kill " + pid);
    EXPECT_TRUE(systemd.hears("STOPPING=1"));
    EXPECT_THAT(split(ok("cat journal"), "\n"),
                testing::Each(testing::MatchesRegex("<[346]>[a-z].*")));
  }
}

TEST_F(Service, ThePluginIsThin) {
  up("--nodes 1");
  EXPECT_EQ(ok("nm -D --defined-only $BOX/lib/spank_davit.so | grep -cvE ' "
               "(slurm_spank_|(spank_)?plugin_)' || :"),
            "0");
  EXPECT_THAT(split(ok("objdump -p $BOX/lib/spank_davit.so | awk '/NEEDED/ {print $2}'"), "\n"),
              AllOf(testing::Contains("libc.so.6"),
                    testing::Each(testing::MatchesRegex("(libc|libm|ld-linux.*)\\.so.*"))));
}

using Sandbox = Cluster;

TEST_F(Sandbox, EachNodeHasItsOwnNameDevicesAndBus) {
  up("--cards 3");
  sandbox("fault", "n2 1 vanishes");
  const std::string look =
      "sh -c 'echo $(hostname) $(ls /dev/dri) $(ls -d /sys/bus/pci/devices/*.1 | wc -l)'";
  EXPECT_EQ(ok("srun -w n1 " + look), "n1 renderD128 renderD129 renderD130 3");
  EXPECT_EQ(ok("srun -w n2 " + look), "n2 renderD128 renderD130 2");
}

TEST_F(Sandbox, ListensOnLoopbackOnly) {
  up();
  const std::string pids = ok("cut -d' ' -f1 $BOX/run/*.pid | paste -sd'|'");
  const Strings addresses = split(ok("srun ss -Hlntup >sockets & wait; grep -E \"pid=(" + pids +
                                     "|$!),\" sockets | awk '{print $5}'"),
                                  "\n");
  // slurmctld, two slurmd, the manager, and srun's own.
  EXPECT_GT(addresses.size(), 4);
  EXPECT_THAT(addresses, testing::Each(testing::ContainsRegex("^(\\[::ffff:)?127\\.[0-9.]+\\]?:")));
}

TEST_F(Sandbox, AJobOfSeveralRanksListensOnLoopbackOnly) {
  up();
  const int job = submit(
      "-N2",
      "export OMPI_MCA_mpi_yield_when_idle=1; srun --mpi=pmix davit-example-heat 100000 100");
  await("a checkpoint", [&] { return output(job).find("checkpoint at") != std::string::npos; });
  const std::string id = Json::parse(ok("cat $BOX/sandbox.json"))["id"];
  const Strings addresses = split(ok(fmt::format(R"sh(
    pids=$(find /sys/fs/cgroup -path '*{}*' -name cgroup.procs -exec cat {{}} + | paste -sd'|')
    ss -Hlntup | grep -E "pid=($pids)," | awk '{{ print $5, $7 }}')sh",
                                                 id)),
                                  "\n");
  EXPECT_THAT(addresses, testing::Contains(HasSubstr("davit-example-h")));
  EXPECT_THAT(addresses, testing::Each(testing::ContainsRegex("^(\\[::ffff:)?127\\.|^\\[::1\\]")));
}

TEST_F(Sandbox, DownLeavesNoProcessMountOrCgroupAndTheFolderCanBeUsedAgain) {
  up();
  occupy("--fpga-fw=vadd -N2", "setsid sleep 600 & echo $! >stray.pid");
  const std::string id = Json::parse(ok("cat $BOX/sandbox.json"))["id"];
  const std::string alive =
      "for p in $(cut -d' ' -f1 $BOX/run/*.pid stray.pid); do grep -ls '^State:.[^Z]' "
      "/proc/$p/status; done | wc -l";
  const std::string cgroups = "find /sys/fs/cgroup -maxdepth 2 -name '*" + id + "' | wc -l";
  ASSERT_EQ(ok(alive), "16");
  ASSERT_NE(ok(cgroups), "0");
  EXPECT_THAT(refused("davit sandbox up $BOX"), HasSubstr("is up already"));
  sandbox("down", "");
  EXPECT_EQ(ok(alive), "0");
  EXPECT_EQ(ok(cgroups), "0");
  EXPECT_EQ(sh("grep -ls $BOX /proc/*/mountinfo").out, "");
  sandbox("up", "--nodes 1");
  EXPECT_THAT(ok("srun --fpga-fw=vadd davit-example-vadd"), HasSubstr("4096 of 4096"));
}

TEST_F(Sandbox, NeverDeletesWhatIsNotItsOwn) {
  up("--nodes 1");
  EXPECT_THAT(refused("mkdir -p mine/etc; davit sandbox up mine"),
              HasSubstr("mine/etc is in the way"));
  EXPECT_TRUE(path_exists(work() / "mine/etc"));
}

}  // namespace
}  // namespace davit::test
