// What a production cluster has and a small one lacks: reservations, limits, sleeping nodes,
// queues.

#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

class Production : public Cluster {
 protected:
  std::string flashed_nodes() const {
    return ok("davit op list --all --noheader | awk '{print $5}' | xargs");
  }
  // A job that may cause a change is looked at in the same pass as all that came before it.
  void expect_the_only_change_on(const std::string& node, const std::string& options) {
    EXPECT_EQ(run("--fpga-fw=fft " + options, "hostname", kFirstUser), node);
    EXPECT_EQ(flashed_nodes(), node);
  }
  void reserve(const std::string& settings) const {
    ok("scontrol create reservation duration=600 " + settings);
  }
};

TEST_F(Production, NoShellChangesInOrJustBeforeAnothersReservation) {
  up("--nodes 3 --cards 1");
  reserve("ReservationName=class nodes=n1 start=now users=" + kSecondUser);
  reserve("ReservationName=soon nodes=n2 start=now+1hour flags=maint users=root");
  const int too_long = submit("--fpga-fw=fft -t 120 -x n3", "true", kFirstUser);
  expect_the_only_change_on("n3", "-t 120");
  await("the cause", [&] {
    return testing::Value(ok(fmt::format("davit why {}", too_long), kFirstUser),
                          HasSubstr("a reservation"));
  });

  EXPECT_EQ(run("--fpga-fw=fft -t 5 --reservation=class", "hostname", kSecondUser), "n1");
  EXPECT_EQ(flashed_nodes(), "n3 n1");
}

TEST_F(Production, NoShellChangesForAJobThatItsPartitionWouldNotStart) {
  up("--nodes 3 --cards 1");
  ok("scontrol create PartitionName=short Nodes=n1 MaxTime=30; "
     "scontrol create PartitionName=closed Nodes=n2 State=DOWN");
  for (const char* options : {"-p short -t 600", "-p closed", "-p short,closed -t 600"}) {
    submit(std::string("--fpga-fw=fft ") + options, "true", kFirstUser);
  }
  expect_the_only_change_on("n3", "-w n3");
}

TEST_F(Production, JobsQueueWhileTheirCardsAreDrainedAndKeepTheirPlaceAndComment) {
  up("--nodes 1 --cards 1");
  ok("davit card drain n1:0 --reason fan");
  await("the snapshot",
        [&] { return sh("grep -q '^nodes default sim 1 0 ' $BOX/manager/snapshot").status == 0; });
  const int first = submit("--fpga-fw=vadd --exclusive --comment=mine", "echo first >>order");
  const int second = submit("--gres=fpga:1 --exclusive", "echo second >>order");
  await("Slurm's hold", [&] {
    return job_field(first, "%r") + job_field(second, "%r") == "BadConstraintsBadConstraints";
  });
  ok("davit node drain n1 --reason wait");
  const int last = submit("--exclusive", "echo last >>order");
  ok("davit card resume n1:0");
  await("their release", [&] {
    return job_field(first, "%Q") == job_field(last, "%Q") &&
           job_field(second, "%Q") == job_field(last, "%Q");
  });
  EXPECT_EQ(job_field(first, "%k"), "mine");
  ok("davit node resume n1");
  outcome(last);
  EXPECT_EQ(read("order"), "first\nsecond\nlast\n");
}

TEST_F(Production, AJobThatOnlyWaitsForABusyCardHasSlurmsUsualReason) {
  // The sandbox's frequent passes would overwrite the reason that backfill leaves.
  up("--nodes 1 --cards 1 --slurm-conf "
     "SchedulerParameters=ignore_prefer_validation,nohold_on_prolog_fail,bf_interval=2");
  const int running = occupy("--fpga-fw=vadd");
  await("the preference to end",
        [&] { return node_field("n1", "%b").find("davit_fw_") == std::string::npos; });
  for (int job = 0; job < 3; ++job) submit("--fpga-fw=vadd", "true");
  submit("--exclusive", "true");
  await("the preferences to go",
        [&] { return sh("scontrol show job | grep -q 'Prefer='").status != 0; });
  EXPECT_THAT(ok("squeue -h -o %r"), Not(HasSubstr("BadConstraints")));
  await("the queue to be in order",
        [&] { return ok("squeue -h -t PD -S -p,i -o %i | xargs") == "2 3 4 5"; });
  finish(running);
}

TEST_F(Production, AJobWakesASleepingNodeAlsoAfterAReconfigureAndWithANewFirmware) {
  up("--nodes 1 --cards 1");
  write("suspend", "#!/bin/sh\ntouch $(dirname $0)/suspended");
  write("resume", "#!/bin/sh\ntouch $(dirname $0)/resumed");
  ok(fmt::format(
      "printf 'SuspendProgram={0}/suspend\\nResumeProgram={0}/resume\\nSuspendTime=3600\\n"
      "SuspendTimeout=1\\nResumeTimeout=600\\n' >>$BOX/etc/slurm.conf",
      work().native()));
  sandbox("kill", "slurmctld");
  sandbox("start", "slurmctld");
  await("the node", [&] { return node_field("n1", "%t") == "idle"; });
  sandbox("kill", "node:n1");
  ok("scontrol update node=n1 state=power_down");
  await("its sleep", [&] { return read("suspended") && node_field("n1", "%t").ends_with('~'); });
  ok("scontrol reconfigure; davit fw add later $BOX/firmware/vadd.xclbin");
  await("its features",
        [&] { return node_field("n1", "%b").find("davit_can_later") != std::string::npos; });

  const int job = submit("--fpga-fw=later", "davit-example-vadd");
  await("Slurm to wake it", [&] { return read("resumed").has_value(); });
  sandbox("reboot", "n1");
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_THAT(output(job), HasSubstr("sums are right"));
}

}  // namespace
}  // namespace davit::test
