#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

const std::string kOldShell = "davit_sim_base_1";
const std::string kNewShell = "davit_sim_dsp_1";

class ShellChange : public Cluster {
 protected:
  void set_zone(const std::string& lines) const {
    edit("manager.toml", "/^auto_flash/a " + lines);
    reload("manager");
  }
  Json operation(int id) const {
    const Json all = json("davit op list --all");
    return std::ssize(all) >= id ? all[id - 1] : Json{{"state", ""}, {"stage", ""}};
  }
  void await_operation(int id, const std::string& state) const {
    await(fmt::format("operation {} to be {}", id, state), [&] {
      const Json shown = operation(id);
      return shown["state"] == state || shown["stage"] == state;
    });
  }
  void await_comment(int job, const std::string& text) const {
    await("the comment " + text,
          [&] { return job_field(job, "%k").find(text) != std::string::npos; });
  }
  // As the card has seen them.
  Strings boots(const std::string& node) const {
    Strings shells;
    for (const std::string& line : card_log(node, 0)) {
      if (line.starts_with("boot ")) shells.push_back(split(line, " ").at(1));
    }
    return shells;
  }
  void restart_manager() const {
    sandbox("kill", "manager");
    sandbox("start", "manager");
  }
};

TEST_F(ShellChange, TheNodeThatIsFreeSoonestIsFlashedAndTheAskerGetsItFirst) {
  up("--cards 1");
  const int longer = occupy("-w n1 -t 60 --fpga-fw=vadd");
  const int shorter = occupy("-w n2 -t 10 --fpga-fw=vadd");
  const int rival = submit("--gres=fpga:1", "echo rival >>order");
  const int job =
      submit("--fpga-fw=fft --comment=mine", "echo fft >>order; echo $(hostname) $DAVIT_FPGA_FW");
  await_comment(job, "mine (davit: waits for shell change 1 on n2: draining)");
  EXPECT_EQ(operation(1)["job"], job);
  EXPECT_THAT(boots("n2"), testing::IsEmpty());

  EXPECT_THAT(finish(shorter, "davit-example-vadd"), HasSubstr("sums are right"));
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_EQ(output(job), "n2 fft");
  EXPECT_EQ(outcome(rival), "COMPLETED");
  EXPECT_EQ(ok("cat order"), "fft\nrival");
  EXPECT_THAT(finish(longer, "davit-example-vadd"), HasSubstr("sums are right"));
  await_operation(1, "done");
  EXPECT_EQ(boots("n2"), Strings{kNewShell});
  EXPECT_THAT(boots("n1"), testing::IsEmpty());
  EXPECT_EQ(card("n2:0")["shell"], kNewShell);
  EXPECT_EQ(node_field("n2", "%E"), "none");
}

TEST_F(ShellChange, FinishesWithTheManagerKilledInEachStage) {
  up("--nodes 1 --load-time 3s");
  sandbox("kill", "power");
  const int holder = occupy("");
  const int job = submit("--fpga-fw=fft", "echo $DAVIT_FPGA_FW");
  await_operation(1, "draining");
  restart_manager();
  finish(holder);
  await_operation(1, "flashing");
  restart_manager();
  await("the reboot to be issued",
        [&] { return node_field("n1", "%E").ends_with("reboot issued"); });
  restart_manager();
  ok("scontrol update partition=main state=down");
  sandbox("kill", "manager");
  sandbox("reboot", "n1");
  sandbox("start", "power");
  sandbox("start", "manager");
  await_operation(1, "handing_over");
  restart_manager();
  await("the drain to go", [&] { return node_field("n1", "%E") == "none"; });
  sandbox("kill", "manager");
  ok("scontrol update partition=main state=up");
  await("the job to start", [&] { return job_field(job, "%T") != "PENDING"; });
  sandbox("start", "manager");
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_EQ(output(job), "fft");
  await_operation(1, "done");
  EXPECT_EQ(boots("n1"), Strings{kNewShell});
  EXPECT_EQ(ok("cat $BOX/n1/card[01]/log | grep -c ^flash"), "2");
  EXPECT_EQ(json("davit op list --all").size(), 1);
}

TEST_F(ShellChange, AFlashThatFailsOrOnlyClaimsSuccessMovesOnToAnotherNode) {
  up("--nodes 3 --cards 1");
  sandbox("fault", "n1 0 flash-fails");
  sandbox("fault", "n2 0 flash-lies");
  const int job = submit("--fpga-fw=fft", "hostname");
  await_comment(job, "it failed on n1: the flash failed: card 0: xbmgmt exited with 1");
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_EQ(output(job), "n3");
  EXPECT_EQ(operation(1)["state"], "failed");
  EXPECT_EQ(operation(2)["detail"], "after the reboot card 0 has the shell " + kOldShell);
  EXPECT_THAT(boots("n1"), testing::IsEmpty());
  EXPECT_THAT(run("-w n1,n2 --fpga-fw=vadd", "srun davit-example-vadd"),
              HasSubstr("sums are right"));
}

TEST_F(ShellChange, ANodeThatNeverComesBackStaysOutAndTheJobIsToldWhy) {
  up("--nodes 1 --cards 1");
  set_zone(R"(reboot_timeout = "4s")");
  sandbox("kill", "power");
  const int job = submit("--fpga-fw=fft", "hostname");
  await_operation(1, "failed");
  EXPECT_EQ(operation(1)["detail"], "the node did not come back from its reboot");
  EXPECT_EQ(node_field("n1", "%E"), "davit: it did not come back from shell change 1");
  await_comment(job, "the change failed on n1: the node did not come back");

  sandbox("reboot", "n1");
  ok("davit node resume n1");
  EXPECT_EQ(outcome(job), "COMPLETED");
}

TEST_F(ShellChange, ARebootThatOutlastsSlurmsResumeTimeoutStillEndsWell) {
  up("--nodes 1 --cards 1 --slurm-conf ResumeTimeout=1 --slurm-conf ReturnToService=0");
  sandbox("kill", "power");
  const int job = submit("--fpga-fw=fft", "hostname");
  await("Slurm to give up, and the drain to be back", [&] {
    const std::string shown = node_field("n1", "%t %E");
    return shown.starts_with("drain") && shown.ends_with("reboot timed out");
  });
  sandbox("reboot", "n1");
  EXPECT_EQ(outcome(job), "COMPLETED");
  await_operation(1, "done");
}

TEST_F(ShellChange, ADrainThatAKilledControllerBringsBackIsLiftedAgain) {
  up("--nodes 1 --cards 1");
  EXPECT_EQ(outcome(submit("--fpga-fw=fft", ":")), "COMPLETED");
  await_operation(1, "done");
  ok("scontrol update node=n1 state=drain reason='davit: shell change 1 to " + kNewShell + "'");
  EXPECT_EQ(outcome(submit("--fpga-fw=fft", ":")), "COMPLETED");
  EXPECT_EQ(boots("n1"), Strings{kNewShell});
}

TEST_F(ShellChange, AFlashThatFailsOnOneCardIsReportedAndCanBeUndone) {
  up("--nodes 1");
  sandbox("fault", "n1 1 flash-fails");
  EXPECT_THAT(refused("davit node flash n1 --shell " + kNewShell),
              HasSubstr("the flash failed: card 1"));
  sandbox("fault", "n1 1 none");
  ok("davit node flash n1 --shell " + kOldShell);
  EXPECT_EQ(boots("n1"), Strings{kOldShell});
  EXPECT_THAT(ok("davit node flash n1 --shell " + kOldShell), HasSubstr("have that shell already"));

  sandbox("fault", "n1 1 flash-lies");
  EXPECT_THAT(refused("davit node flash n1 --shell " + kNewShell),
              HasSubstr("card 1 has the shell " + kOldShell));
  await("the warning", [&] {
    return ok("davit status").find("n1: its sim cards have different shells") != std::string::npos;
  });
}

TEST_F(ShellChange, DoesNotBeginIfSlurmCannotReboot) {
  up("--nodes 1 --cards 1 --slurm-conf RebootProgram=");
  EXPECT_THAT(refused("davit node flash n1 --shell " + kNewShell),
              HasSubstr("slurm.conf has no RebootProgram"));
  EXPECT_THAT(refused("davit node flash n1 --shell other"), HasSubstr("it has: " + kOldShell));
  EXPECT_THAT(card_log("n1", 0), Not(testing::Contains(testing::StartsWith("flash"))));
}

TEST_F(ShellChange, EndsWithoutAFlashWhenTheJobOrTheOperationIsCancelled) {
  up("--nodes 1 --cards 1");
  const int holder = occupy("");
  const int first = submit("--fpga-fw=fft", ":");
  await_operation(1, "draining");
  ok(fmt::format("scancel {}", first));
  await_operation(1, "cancelled");
  EXPECT_EQ(node_field("n1", "%E"), "none");

  const int second = submit("--fpga-fw=fft", ":");
  await_operation(2, "draining");
  ok("davit op cancel 2");
  EXPECT_THAT(refused("davit op watch 2"), HasSubstr("cancelled by admin"));
  await_comment(second, "cancelled by admin");
  EXPECT_THAT(ok("davit events --by admin -n 1"), HasSubstr("cancelled operation 2"));
  finish(holder);
  EXPECT_EQ(node_field("n1", "%E"), "none");
  EXPECT_THAT(card_log("n1", 0), Not(testing::Contains(testing::StartsWith("flash"))));
}

TEST_F(ShellChange, BeginsAnewAfterARestoreHasCancelledIt) {
  up("--nodes 1 --cards 1");
  const int holder = occupy("");
  const int job = submit("--fpga-fw=fft", ":");
  await_operation(1, "draining");
  ok("davit backup saved");
  sandbox("kill", "manager");
  ok((test_prefix() / "bin/davitd").native() +
     " --config $BOX/etc/manager.toml --restore saved --force");
  sandbox("start", "manager");
  await_operation(1, "cancelled");
  finish(holder);
  await_operation(2, "done");
  EXPECT_EQ(outcome(job), "COMPLETED");
}

TEST_F(ShellChange, NeverLiftsAnAdministratorsDrain) {
  up("--nodes 3 --cards 1 --load-time 2s");
  set_zone("reboots_at_once = 3");
  ok("scontrol update node=n1 state=drain reason='by hand'");
  ok("timeout 120 davit node flash n[1-3] --shell " + kNewShell + " >flashed 2>&1 &");
  await_operation(2, "flashing");
  ok("scontrol update node=n2 state=drain reason='by hand'");
  await_operation(3, "flashing");
  ok("davit node drain n3 --reason fan");
  for (const int id : {1, 2, 3}) await_operation(id, "done");
  EXPECT_EQ(ok("sinfo -hN -o '%t %E'"),
            "drain by hand : reboot issued\ndrain by hand : reboot issued\ndrain davit: fan");
  for (const char* node : {"n1", "n2", "n3"}) EXPECT_EQ(boots(node), Strings{kNewShell});
  ok("scontrol update node=n[1-2] state=resume");
}

TEST_F(ShellChange, TwentyJobsForTwoShellsCostOneRebootForEach) {
  up("--nodes 1");
  ok("scontrol update partition=main state=down");
  for (int i = 0; i < 20; ++i)
    submit(i % 2 == 0 ? "--fpga-fw=fft" : "--fpga-fw=vadd", "echo $DAVIT_FPGA_FW >>ran");
  ok("scontrol update partition=main state=up");
  await("the first ten", [&] { return sh("wc -l <ran").out.size() > 2; });
  await_idle();
  EXPECT_EQ(ok("sort ran | uniq -c | xargs"), "10 fft 10 vadd");
  EXPECT_THAT(boots("n1"), testing::AnyOf(Strings{kNewShell}, Strings{kNewShell, kOldShell}));
}

TEST_F(ShellChange, AJobOfTwoNodesGetsThoseThatItsConstraintAllows) {
  up("--nodes 3 --cards 1");
  EXPECT_EQ(run("-N2 -C odd --fpga-module=fft", "srun hostname | sort"), "n1\nn3");
  EXPECT_THAT(boots("n2"), testing::IsEmpty());
}

TEST_F(ShellChange, IsRefusedAtSubmissionWhereTheZoneOrTheAccountMayNotCauseOne) {
  up("--nodes 1");
  set_zone(R"(flash_accounts = ["physics"])");
  await("the limit", [&] {
    return sh("sbatch -H -A physics --fpga-fw=fft --wrap true")
               .err.find("does not enforce accounts") != std::string::npos;
  });
  EXPECT_THAT(ok("davit status"), HasSubstr("flash_accounts in zone default admit nobody"));
  edit("manager.toml", "/^flash_accounts/d");
  reload("manager");
  await("the limit to go", [&] { return sh("sbatch -H --fpga-fw=fft --wrap true").status == 0; });
  ok("scancel -p main");
  // Neither a hold at submission nor a later one is taken for Davit's own.
  sandbox("kill", "manager");
  const int held = submit("-H -A physics --fpga-fw=fft", ":");
  const int held_later = submit("-A physics --fpga-fw=fft", ":", kFirstUser);
  ok(fmt::format("scontrol hold {}", held_later), kFirstUser);
  sandbox("start", "manager");
  ok("sleep 3");

  edit("manager.toml", "/^auto_flash/d");
  reload("manager");
  await("the refusal", [&] {
    return sh("sbatch -H -A physics --fpga-fw=fft --wrap true")
               .err.find("no card has the shell that fft@1 was built for") != std::string::npos;
  });
  for (const int job : {held, held_later}) EXPECT_THAT(job_field(job, "%r"), HasSubstr("JobHeld"));
  EXPECT_TRUE(json("davit op list --all").empty());
}

}  // namespace
}  // namespace davit::test
