#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

// By itself slurmctld saves its state every five seconds, and would forget the newest jobs.
const std::string kSaveAndStopController =
    "scontrol shutdown slurmctld; while grep -qs '^State:.[^Z]' /proc/$(cut -d' ' -f1 "
    "$BOX/run/slurmctld.pid)/status; do sleep .05; done";

const std::string kUseCard = "davit-example-vadd >/dev/null && echo $DAVIT_FPGA_BDF";

class Recovery : public Cluster {
 protected:
  void await_gres(const std::string& node, const std::string& gres) const {
    await(node + " to have " + gres,
          [&] { return node_field(node, "%G").find(gres) != std::string::npos; });
  }
  void await_features(const std::string& node) const {
    await(node + "'s features",
          [&] { return node_field(node, "%f").find("davit_can_vadd@1") != std::string::npos; });
  }
  // Slurm can show one count and enforce another, so this asks for the cards.
  bool slurm_would_grant(int cards) const {
    return sh(fmt::format("srun --test-only --gres=fpga:{} true", cards)).status == 0;
  }
};

class Restart : public Recovery, public testing::WithParamInterface<std::string> {
 protected:
  void restart() const {
    if (GetParam() == "reconfigure") {
      ok("scontrol reconfigure");
      return;
    }
    if (GetParam() == "slurmctld") ok(kSaveAndStopController);
    sandbox("kill", GetParam());
    sandbox("start", GetParam());
  }
};
INSTANTIATE_TEST_SUITE_P(Of, Restart,
                         testing::Values("agent:n1", "manager", "slurmctld", "reconfigure"),
                         [](const auto& named) { return split(named.param, ":")[0]; });

TEST_P(Restart, UnderRunningJobsLosesLeaksAndDoublesNoLease) {
  up("--nodes 1");
  const int stays = occupy("--fpga-fw=vadd", ":", kFirstUser);
  const int leaves = occupy("--fpga-fw=vadd", ":", kSecondUser);
  const int waits = submit("--fpga-fw=vadd", kUseCard, kFirstUser);
  restart();
  await("the leases",
        [&] { return card("n1:0")["job"] == stays && card("n1:1")["job"] == leaves; });
  EXPECT_EQ(finish(leaves, kUseCard), kBdf1);
  EXPECT_EQ(outcome(waits), "COMPLETED");
  EXPECT_EQ(output(waits), kBdf1);
  EXPECT_EQ(finish(stays, "srun " + kUseCard), kBdf0);
  EXPECT_EQ(total_loads(), 2);
  EXPECT_EQ(card_log("n1", 0).size(), 1);
}

TEST_P(Restart, DuringALoadStillRunsTheJobOnce) {
  up("--nodes 1 --cards 1 --load-time 2s");
  const int job = submit("--fpga-fw=vadd", "cat $BOX/n1/card0/design; echo; " + kUseCard);
  await_card("n1:0", "programming");
  restart();
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_EQ(output(job), "vadd\n" + kBdf0);
  await_idle();
  EXPECT_EQ(card("n1:0")["state"], "free");
  EXPECT_EQ(card("n1:0")["firmware"], "vadd");
}

TEST_P(Restart, KeepsDrainsAndTheCatalog) {
  up();
  ok("davit card drain n1:1 --reason fan && davit node drain n2 --reason cable");
  restart();
  await_features("n1");
  await_gres("n1", "fpga:sim:1");
  EXPECT_EQ(node_field("n2", "%E"), "davit: cable");
  await_card("n1:1", "drained");
  EXPECT_EQ(run("--fpga-fw=vadd", kUseCard), kBdf0);
}

TEST_F(Recovery, AJobThatEndedWhileTheAgentWasDownLosesItsLease) {
  up("--nodes 1 --cards 1");
  const int job = occupy("--fpga-fw=vadd", ":", kFirstUser);
  sandbox("kill", "agent:n1");
  finish(job);
  sandbox("start", "agent:n1");
  await_card("n1:0", "free");
  EXPECT_EQ(ok("davit sandbox exec $BOX n1 -- getfacl -cp /dev/dri/renderD128"),
            "user::rw-\ngroup::---\nother::---");
}

TEST_F(Recovery, AJobThatSlurmForgotIsBarredWhenItsCardIsTakenBack) {
  up("--nodes 1 --cards 1");
  const int job = occupy("--fpga-fw=vadd");
  const std::string file = fmt::format("$BOX/n1/run/jobs/{}.json", job);
  ok(fmt::format("cp {} kept", file));
  sandbox("kill", "agent:n1");
  finish(job);
  // A run that slurmctld has forgotten gets no epilog, which would remove its file.
  ok(fmt::format("mv kept {}", file));
  sandbox("start", "agent:n1");
  await_card("n1:0", "free");
  EXPECT_THAT(ok("cat " + file), AllOf(HasSubstr("Slurm lost track"), Not(HasSubstr(kBdf0))));
}

TEST_F(Recovery, AJobWhoseSlurmdDiesDuringItsLoadRunsOnce) {
  up("--nodes 1 --cards 1 --load-time 2s");
  const int job = submit("--fpga-fw=vadd", kUseCard);
  await_card("n1:0", "programming");
  sandbox("kill", "slurmd:n1");
  sandbox("start", "slurmd:n1");
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_EQ(output(job), kBdf0);
}

TEST_F(Recovery, WithTheManagerDownJobsWithCachedFirmwareStart) {
  up("--nodes 1 --cards 1");
  run("--fpga-fw=vadd", "true");
  run("--fpga-fw=matmul", "true");
  sandbox("kill", "manager");
  EXPECT_EQ(run("--fpga-fw=vadd --ib-sl=1", kUseCard), kBdf0);

  sandbox("kill", "agent:n1");
  sandbox("start", "agent:n1");
  ok("scontrol reconfigure");
  await_features("n1");
  EXPECT_EQ(run("--fpga-fw=matmul", "cat $BOX/n1/card0/design"), "matmul");
  sandbox("start", "manager");
  await("the events that the agent kept",
        [&] { return ok("davit events | grep -c ' released *$'") == "4"; });
  EXPECT_EQ(ok("davit events | grep -c 'leased to'"), "4");
}

TEST_F(Recovery, AJobWhoseImageIsNotCachedWaitsForTheManager) {
  up("--nodes 1 --cards 1");
  edit("agent-n1.toml", R"(s/^fetch_patience.*/fetch_patience = "1s"/)");
  reload("agent-n1");
  sandbox("kill", "manager");
  const int job = submit("--fpga-fw=vadd", kUseCard);
  await("a requeue",
        [&] { return sh(fmt::format("scontrol show job {} | grep Restarts=1", job)).status == 0; });
  sandbox("start", "manager");
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_EQ(output(job), kBdf0);
}

TEST_F(Recovery, WithTheAgentDownOrStoppedJobsThatWantNoCardStart) {
  up("--nodes 1");
  ok("kill -STOP $(cut -d' ' -f1 $BOX/run/agent-n1.pid)");
  EXPECT_EQ(run("", "echo ran"), "ran");
  sandbox("kill", "agent:n1");
  EXPECT_EQ(run("--gres=gpu:1", "echo ran"), "ran");
  EXPECT_EQ(run("--export=NONE --ib-sl=bulk", "echo $UCX_IB_SL"), "2");
  await("the manager to notice", [&] { return json("davit node list")[0]["state"] == "down"; });
}

TEST_F(Recovery, WithTheAgentDownAJobThatWantsACardGoesElsewhere) {
  up();
  edit("plugstack.conf", "s/agent_patience=.*/agent_patience=1s/");
  sandbox("kill", "agent:n1");
  EXPECT_EQ(run("--gres=fpga:1", "echo $(hostname) $DAVIT_FPGA_BDF"), "n2 " + kBdf0);
  sandbox("start", "agent:n1");
  await_gres("n1", "fpga:sim:2");
}

TEST_F(Recovery, AJobWithoutAPrologIsRequeuedWhileTheAgentIsDown) {
  up("--nodes 1 --cards 1");
  edit("plugstack.conf", "s/agent_patience=.*/agent_patience=1s/");
  sandbox("kill", "slurmd:n1");
  sandbox("start", "slurmd:n1");
  const int job = occupy("--fpga-fw=vadd", "echo run ${SLURM_RESTART_COUNT:-0}");
  sandbox("kill", "agent:n1");
  // Its next step finds the node as slurmd leaves it when it skips a prolog.
  ok(fmt::format("rm $BOX/n1/run/jobs/{}.json", job));
  write(fmt::format("then-{}", job),
        "srun echo step in run ${SLURM_RESTART_COUNT:-0} || sleep 600");
  await("a requeue",
        [&] { return sh(fmt::format("scontrol show job {} | grep Restarts=1", job)).status == 0; });
  sandbox("start", "agent:n1");
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_THAT(output(job), AllOf(HasSubstr("step in run"), Not(HasSubstr("step in run 0"))));
}

TEST_F(Recovery, AJobThatSlurmHeldForWantOfCardsIsReleasedButAUsersHoldIsNot) {
  up("--nodes 1 --cards 1");
  const int blocker = occupy("--fpga-fw=vadd");
  const int waits = submit("--fpga-fw=vadd", kUseCard);
  const int held = submit("--hold --fpga-fw=vadd", kUseCard);
  ok("davit card drain n1:0 --reason fan");
  finish(blocker);
  await("Slurm to hold the job", [&] { return job_field(waits, "%r") == "BadConstraints"; });
  const std::string show = fmt::format("scontrol show job {}", waits);
  EXPECT_THAT(ok(show), HasSubstr("davit_fw_vadd"));
  ok("davit card resume n1:0");
  EXPECT_EQ(outcome(waits), "COMPLETED");
  EXPECT_THAT(ok(show), testing::Not(HasSubstr("davit_fw_vadd")));
  EXPECT_THAT(events(), HasSubstr(fmt::format("released job {}", waits)));
  EXPECT_THAT(job_field(held, "%r"), HasSubstr("JobHeld"));
}

TEST_F(Recovery, AJobThatSlurmHeldForWantOfFeaturesIsReleased) {
  up("--nodes 1 --cards 1");
  const int blocker = occupy("--fpga-fw=vadd");
  const int waits = submit("--fpga-fw=vadd", kUseCard);
  sandbox("kill", "agent:n1");
  sandbox("kill", "manager");
  ok("scontrol reconfigure");
  await("Slurm to hold the job", [&] { return job_field(waits, "%r") == "BadConstraints"; });
  sandbox("start", "manager");
  sandbox("start", "agent:n1");
  finish(blocker);
  EXPECT_EQ(outcome(waits), "COMPLETED");
  EXPECT_EQ(output(waits), kBdf0);
}

TEST_F(Recovery, AJobWhoseStartTheControllerForgotIsNotLeftHeld) {
  // The load must outlast the wait for slurmctld's first pass, which is 7 s on a busy machine.
  up("--cards 1 --load-time 15s");
  ok("scontrol update node=n1 state=drain reason='by hand'");
  const int job = submit("-C odd --fpga-fw=vadd", kUseCard);
  const auto lift_drain = [&] {
    await("n1 to register",
          [&] { return sh("scontrol update node=n1 state=undrain").status == 0; });
  };
  const std::string saved = "saved=$(sed -n 's/^StateSaveLocation=//p' $BOX/etc/slurm.conf); ";
  ok(kSaveAndStopController);
  ok(saved + "cp -a $saved earlier");
  sandbox("start", "slurmctld");
  lift_drain();
  await_card("n1:0", "programming");

  // Without the manager, nobody writes the features or releases the job before the prolog ends.
  sandbox("kill", "slurmctld");
  ok(saved + "rm -r $saved/* && cp -a earlier/* $saved");
  ok("kill -STOP $(cut -d' ' -f1 $BOX/run/manager.pid)");
  sandbox("start", "slurmctld");
  await("Slurm to hold the job", [&] { return job_field(job, "%r") == "BadConstraints"; });
  await("the prolog to end",
        [&] { return sh("grep 'prolog for job' $BOX/log/n1.log").status == 0; });
  ok("kill -CONT $(cut -d' ' -f1 $BOX/run/manager.pid)");
  EXPECT_NE(job_field(job, "%Q"), "0");
  lift_drain();
  // A slurmd that remembers the job skips its prolog.
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_EQ(output(job), kBdf0);
}

TEST_F(Recovery, ALoweredCountSurvivesASlurmdRestartAndADownAndResume) {
  up("--nodes 1 --slurm-conf ReturnToService=0");
  ASSERT_TRUE(slurm_would_grant(2));
  ok("davit card drain n1:1 --reason fan");
  const auto writes = [&] { return ok("grep -c 'gres set to' $BOX/log/head.log"); };
  for (const char* upset : {"davit sandbox kill $BOX slurmd:n1; davit sandbox start $BOX slurmd:n1",
                            "scontrol update node=n1 state=down reason=x; sleep 1; scontrol update "
                            "node=n1 state=resume"}) {
    const std::string before = writes();
    ok(upset);
    await("the count to be written again",
          [&] { return writes() != before && node_field("n1", "%t") == "idle"; });
    await("Slurm to enforce it", [&] { return slurm_would_grant(1) && !slurm_would_grant(2); });
  }
}

TEST_F(Recovery, ABusyNodeThatRegistersWithAnotherCountIsNotDrained) {
  up("--nodes 1 --cards 3");
  const auto register_with = [&](const std::string& gres) {
    await(gres, [&] { return node_field("n1", "%G").find(gres) != std::string::npos; });
    sandbox("kill", "slurmd:n1");
    ok("sleep 1");  // Slurm keeps a daemon's start in whole seconds.
    const std::string before = ok("scontrol show node n1 | grep SlurmdStartTime");
    sandbox("start", "slurmd:n1");
    await("n1 to register",
          [&] { return ok("scontrol show node n1 | grep SlurmdStartTime") != before; });
    EXPECT_EQ(node_field("n1", "%E"), "none");
  };
  ok("davit card drain n1:2 --reason fan");
  register_with("sim:2");
  const int job = occupy("--fpga-fw=vadd");
  ok("davit card drain n1:1 --reason fan");
  register_with("sim:1");
  EXPECT_FALSE(slurm_would_grant(2));
  ok("davit card resume n1:1; davit card resume n1:2");
  register_with("sim:3");
  finish(job);
}

TEST_F(Recovery, ALeaseFromBeforeADownAndResumeDoesNotBlockTheNextJob) {
  up("--nodes 1 --cards 1 --slurm-conf ReturnToService=0");
  occupy("--no-requeue --fpga-fw=vadd", ":", kFirstUser);
  ok("scontrol update node=n1 state=down reason=x; scontrol update node=n1 state=resume");
  EXPECT_EQ(run("--fpga-fw=vadd", kUseCard, kSecondUser), kBdf0);
}

TEST_F(Recovery, TheCountNeverExceedsGresConf) {
  up("--nodes 1");
  edit("gres.conf", "s/Count=2/Count=1/");
  edit("slurm.conf", "s/fpga:sim:2/fpga:sim:1/");
  ok("scontrol reconfigure");
  await("the warning", [&] {
    return ok("davit status").find("gres.conf gives the node 1 of its 2") != std::string::npos;
  });
  sandbox("kill", "slurmd:n1");
  sandbox("start", "slurmd:n1");
  await_features("n1");
  EXPECT_THAT(node_field("n1", "%G"), HasSubstr("fpga:sim:1"));
  EXPECT_EQ(run("--fpga-fw=vadd", kUseCard), kBdf0);
}

TEST_F(Recovery, FeaturesThatTheSiteSetsAtRunTimeSurvive) {
  up("--nodes 1");
  ok("scontrol update node=n1 AvailableFeatures=odd,fast,spare ActiveFeatures=odd,fast");
  await_features("n1");
  run("--fpga-fw=vadd", "true");
  const std::string rest =
      "davit_can_matmul@1,davit_can_vadd@1,davit_fw_vadd@1,davit_sl_0,davit_sl_1,davit_sl_2";
  EXPECT_EQ(node_field("n1", "%f"), "odd,fast,spare,davit_can_counter@1,davit_can_fft@1," + rest);
  EXPECT_EQ(node_field("n1", "%b"), "odd,fast,davit_can_counter@1," + rest);
}

}  // namespace
}  // namespace davit::test
