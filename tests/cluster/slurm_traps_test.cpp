// What Slurm does that shaped Davit. If one of these fails on another release, see docs/slurm.md.

#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

using SlurmTrap = Cluster;

TEST_F(SlurmTrap, ARebootAsSoonAsPossibleLiftsAnAdministratorsDrainButAPlainOneDoesNot) {
  up();
  ok("scontrol update node=n[1-2] state=drain reason='by hand'");
  ok("scontrol reboot ASAP n1; scontrol reboot n2");
  // 24.11 leaves both drained.
  const bool lifts = ok("sinfo --version").find(" 22.05.") != std::string::npos;
  await("both to be back", [&] {
    const std::string states = ok("sinfo -hN -o%t");
    return sh("cat $BOX/n[12]/card0/log | grep -c ^boot").out == "2\n" &&
           (states == "idle\ndrain" || (!lifts && states == "drain\ndrain"));
  });
  ok("scontrol update node=$(sinfo -h -t drain -o%N) state=resume");
}

TEST_F(SlurmTrap, AnUnknownFeatureIsRefusedEvenIfHeldButWithAnInactiveOneAllThreeCommandsWait) {
  up("--nodes 1");
  EXPECT_THAT(refused("sbatch -H -C later --wrap true"),
              HasSubstr("Invalid feature specification"));
  EXPECT_THAT(node_field("n1", "%f"), HasSubstr("davit_can_fft@1"));
  EXPECT_THAT(node_field("n1", "%b"), Not(HasSubstr("fft")));

  EXPECT_THAT(refused("sbatch -C davit_can_fft@1 --wrap true"), HasSubstr("not available"));

  sandbox("kill", "manager");
  submit("--fpga-fw=fft", "echo $DAVIT_FPGA_FW >>ran");
  ok("(srun --fpga-fw=fft printenv DAVIT_FPGA_FW >>ran 2>/dev/null &)");
  ok("(salloc --fpga-fw=fft srun printenv DAVIT_FPGA_FW >>ran 2>/dev/null &)");
  await("three to wait", [&] { return ok("squeue -h -o%T | xargs") == "PENDING PENDING PENDING"; });
  sandbox("start", "manager");
  await("three to run", [&] { return sh("xargs <ran").out == "fft fft fft\n"; });
}

TEST_F(SlurmTrap, WithTheHelpersPluginAFeatureCannotBeTakenOutOfTheActiveOnes) {
  up("--nodes 1 --without-davit");
  const auto take_out = [&] {
    ok("scontrol update node=n1 AvailableFeatures=odd,x ActiveFeatures=odd,x");
    ok("scontrol update node=n1 AvailableFeatures=odd,x ActiveFeatures=odd");
    return node_field("n1", "%b");
  };
  EXPECT_EQ(take_out(), "odd");
  sandbox("kill", "slurmctld");
  ok("echo NodeFeaturesPlugins=node_features/helpers >>$BOX/etc/slurm.conf");
  ok("echo Feature=mode Helper=/bin/true >$BOX/etc/helpers.conf");
  sandbox("start", "slurmctld");
  EXPECT_THAT(take_out(), HasSubstr("x"));
}

TEST_F(SlurmTrap, AnUntypedRequestForCardsPreemptsBecauseDavitTypesIt) {
  up("--nodes 1 --cards 1 --slurm-conf PreemptType=preempt/partition_prio --slurm-conf "
     "PreemptMode=CANCEL");
  ok("scontrol create PartitionName=urgent Nodes=ALL PriorityTier=9");
  const int victim = occupy("--fpga-fw=vadd", ":", kFirstUser);
  EXPECT_EQ(run("-p urgent --gres=fpga:1", "echo $DAVIT_FPGA_BDF", kSecondUser), kBdf0);
  EXPECT_EQ(job_field(victim, "%T"), "PREEMPTED");
}

}  // namespace
}  // namespace davit::test
