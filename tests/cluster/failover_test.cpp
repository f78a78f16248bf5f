#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

class Failover : public Cluster {
 protected:
  void SetUp() override { up("--nodes 1"); }

  std::string listen_line() const { return ok("grep ^listen $BOX/etc/manager.toml"); }
  std::string manager_pid() const { return ok("cut -d' ' -f1 $BOX/run/manager.pid"); }
  // A davitd at the other address, on a host that has a name of its own.
  std::string second_manager() const {
    ok(R"sh(other=$(grep ^manager $BOX/etc/client.toml | cut -d'"' -f4)
            sed "s/^listen.*/listen = \"$other\"/" $BOX/etc/manager.toml >$BOX/etc/second.toml)sh");
    return fmt::format(
        "timeout 150 unshare --uts sh -c 'hostname standby; exec {} --config $BOX/etc/second.toml'",
        (test_prefix() / "bin/davitd").native());
  }
  // A lock on a file that is gone keeps nobody out, like one that other hosts do not see.
  void confine_the_lock_to_its_host() const { ok("rm $BOX/manager/store/lock"); }
};

TEST_F(Failover, KeepsWhatWasAcknowledgedAndAgentsAndUsersFollow) {
  const std::string first = listen_line();
  const int job = occupy("--fpga-fw=vadd");
  ok("davit card drain n1:1 --reason fan; timeout 100 davit card reset n1:0 >/dev/null 2>&1 &");
  await("the reset to be ordered", [&] { return json("davit op list").size() == 1; });
  ok("davit sandbox image matmul new.xclbin --padding 9 && davit fw add new new.xclbin && "
     "davit sandbox failover $BOX");
  EXPECT_NE(listen_line(), first);

  finish(job);
  await("the reset", [&] { return json("davit op list --all")[0]["state"] == "done"; });
  EXPECT_EQ(run("--fpga-fw=new", "cat $BOX/n1/card0/design"), "matmul");
  EXPECT_EQ(card("n1:1")["reason"], "fan");
  await("the login node", [&] { return sh("davit fw show new", kFirstUser).status == 0; });

  sandbox("kill", "manager");
  EXPECT_THAT(refused("davit status"),
              testing::ContainsRegex("cannot reach the manager at .* or "));
  sandbox("start", "manager");
  EXPECT_NE(listen_line(), first);
  sandbox("failover", "");
  EXPECT_EQ(listen_line(), first);
  ok("davit card resume n1:1");
  await_card("n1:1", "free");
  // In SQLite's header, these two bytes would be 2 with a write-ahead log.
  EXPECT_EQ(ok("od -An -tu1 -j18 -N2 $BOX/manager/store/davit.db"), "1   1");
}

TEST_F(Failover, ASecondManagerIsRefusedEvenWhereTheLockDoesNotReach) {
  const std::string refusal =
      fmt::format("store is in use by another process (process {} on ", manager_pid());
  EXPECT_THAT(refused(second_manager()), HasSubstr(refusal));
  confine_the_lock_to_its_host();
  EXPECT_THAT(refused(second_manager()), HasSubstr(refusal));
  ok("davit card drain n1:1 --reason fan");
}

TEST_F(Failover, AManagerThatHungIsPassedOverAndStopsWhenItWakes) {
  const std::string hung = manager_pid();
  // A file server would free the database's locks of a host that hangs. Here nobody does.
  ok(fmt::format(R"sh(until
      kill -STOP {0}
      while grep -qs '^State:.[^T]' /proc/{0}/task/*/status; do sleep .01; done
      ! grep -q 'POSIX.* {0} ' /proc/locks
    do kill -CONT {0}; sleep .05; done)sh",
                 hung));
  confine_the_lock_to_its_host();
  const std::string second = ok(second_manager() + " >second.log 2>&1 & echo $!");
  await("the second manager", [&] { return sh("grep -q 'is listening' second.log").status == 0; });
  // The first address takes connections, and then says nothing.
  EXPECT_EQ(sh("davit node drain n1 --reason cable").status, 0);
  // An agent is connected to it, and finds out by its keepalive.
  await("the login node",
        [&] { return sh("davit node list | grep cable", kFirstUser).status == 0; });

  ok("kill -CONT " + hung);
  await("the first to stop", [&] {
    return sh("grep -q 'on standby has taken the store over' $BOX/log/manager.log").status == 0;
  });
  await("the agent to follow", [&] { return json("davit node list")[0]["agent_up"] == true; });
  ok("kill " + second);
}

}  // namespace
}  // namespace davit::test
