#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

class Damage : public Cluster {
 protected:
  void await_status(const std::string& piece, bool shown = true) const {
    await(piece, [&] { return (ok("davit status").find(piece) != std::string::npos) == shown; });
  }
  static std::string stored(const char* firmware) {
    return fmt::format(
        "$BOX/manager/store/images/$(sha256sum <$BOX/firmware/{}.xclbin | cut -c-64).xclbin",
        firmware);
  }
};

TEST_F(Damage, AnImageIsRepairedFromANodeOrElseItsJobsWait) {
  up("--nodes 1 --cards 1");
  run("--fpga-fw=vadd", "true");
  ok(fmt::format("echo rot >>{}; rm -f {} $BOX/n1/state/images/$(basename {})", stored("vadd"),
                 stored("matmul"), stored("matmul")));
  await("the repair",
        [&] { return events().find("of vadd@1 is whole again") != std::string::npos; });
  ok("cmp $BOX/firmware/vadd.xclbin " + stored("vadd"));

  await_status("matmul@1 has a damaged or missing file");
  await("the node to stop offering it", [&] {
    return node_field("n1", "%b").find("matmul") == std::string::npos &&
           ok("cat $BOX/manager/snapshot").find("lost matmul") != std::string::npos;
  });
  const int job = submit("--fpga-fw=matmul", "true");
  await("Slurm's hold", [&] { return job_field(job, "%r") == "BadConstraints"; });
  ok("davit fw add matmul $BOX/firmware/matmul.xclbin");
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_THAT(ok("davit status"), Not(HasSubstr("attention")));
}

TEST_F(Damage, ANodeWhoseDiskIsReadOnlyOffersNoCardsUntilItIsMended) {
  up("--nodes 2 --cards 1");
  run("-w n1 --fpga-fw=vadd", "true");
  sandbox("exec", "n1 -- mount --bind -o ro $BOX/n1/state $BOX/n1/state");
  await_status("n1:0 is drained: the node cannot store its state");
  EXPECT_EQ(ok("srun --fpga-fw=vadd printenv SLURMD_NODENAME"), "n2");
  sandbox("exec", "n1 -- umount -l $BOX/n1/state");
  await_status("attention", false);
  EXPECT_THAT(run("-w n1 --fpga-fw=vadd", "davit-example-vadd"), HasSubstr("sums are right"));
}

TEST_F(Damage, AScriptWhoseStepCannotBeSetUpIsRequeued) {
  up("--nodes 1 --cards 1");
  run("--fpga-fw=vadd", "true");
  sandbox("exec", "n1 -- mount -t tmpfs -o nr_inodes=2 full $BOX/run/davit/tasks");
  const int job = submit("--fpga-fw=vadd", "echo run $SLURM_RESTART_COUNT");
  await("the requeue", [&] {
    return sh(fmt::format("scontrol show job {} | grep Restarts=[1-9]", job)).status == 0;
  });
  sandbox("exec", "n1 -- umount -l $BOX/run/davit/tasks");
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_THAT(output(job), testing::ContainsRegex("run [1-9]"));
}

TEST_F(Damage, ADrainShowsWhileTheAgentIsDown) {
  up("--nodes 1 --cards 1");
  sandbox("kill", "agent:n1");
  sandbox("kill", "manager");
  sandbox("start", "manager");
  ok("davit card drain n1:0 --reason fan");
  EXPECT_THAT(ok("davit card list"), AllOf(HasSubstr("drained*"), HasSubstr("fan")));
}

TEST_F(Damage, ANodeWhoseSlurmLacksThePluginOffersNoCards) {
  up("--nodes 2 --cards 1");
  ok("echo '# required spank_davit.so' >$BOX/etc/bare.conf");
  sandbox("exec", "n1 -- mount --bind $BOX/etc/bare.conf $BOX/etc/plugstack.conf");
  reload("agent-n1");
  await_status("plugstack.conf does not load spank_davit.so");
  await("Slurm to know", [&] { return node_field("n1", "%G").find("sim:1") == std::string::npos; });
  EXPECT_EQ(ok("srun --fpga-fw=vadd printenv SLURMD_NODENAME"), "n2");
  sandbox("exec", "n1 -- umount $BOX/etc/plugstack.conf");
  await_status("attention", false);
  EXPECT_THAT(run("-w n1 --fpga-fw=vadd", "davit-example-vadd"), HasSubstr("sums are right"));
}

}  // namespace
}  // namespace davit::test
