#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

class Rollout : public Cluster {
 protected:
  std::string held() const { return ok("davit card list --noheader | awk '{ print $5 }' | xargs"); }
  void await_held(const std::string& wanted) const {
    await("the cards to hold " + wanted, [&] { return held() == wanted; });
  }
};

TEST_F(Rollout, ANewVersionTakesOverAsCardsFallFreeAndAQueuedJobKeepsItsOwn) {
  up("--nodes 1");
  ok("davit node reprogram n1 --fw vadd");
  const int running = occupy("--fpga-fw=vadd");
  const int queued = submit("-H --fpga-fw=vadd", "cmp $DAVIT_FPGA_IMAGE $BOX/firmware/vadd.xclbin");
  ok("davit sandbox image vadd new.xclbin --padding 8; davit fw add vadd new.xclbin");
  await_held("vadd@1 vadd@2");
  finish(running, "davit-example-vadd");
  await_held("vadd@2 vadd@2");
  ok(fmt::format("scontrol release {}", queued));
  EXPECT_EQ(outcome(queued), "COMPLETED");
  await_held("vadd@2 vadd@2");

  // An older version that an administrator chose stays.
  ok("davit node reprogram n1 --fw vadd@1; sleep 2");
  EXPECT_EQ(held(), "vadd@1 vadd@1");
}

TEST_F(Rollout, GoesNodeByNodeStopsAtAFailureAndCanBeRolledBack) {
  up("--nodes 4 --cards 1");
  ok("davit node reprogram n[1-4] --fw vadd");
  const int job = occupy("-w n2 --fpga-fw=vadd");
  sandbox("fault", "n3 0 load-fails");
  ok("timeout 120 davit node reprogram n[1-4] --fw matmul --at-once 1 >rollout 2>&1 &");
  await_held("matmul@1 vadd@1 vadd@1 vadd@1");
  sandbox("kill", "manager");
  sandbox("start", "manager");
  EXPECT_EQ(json("davit op list")[0]["detail"], "1 of 4 cards done");
  EXPECT_THAT(refused("davit op rollback 2"), HasSubstr("still running"));
  finish(job);
  EXPECT_THAT(refused("davit op watch 2"),
              AllOf(HasSubstr("stopped after a failure"), HasSubstr("davit op rollback 2")));
  EXPECT_EQ(held(), "matmul@1 matmul@1 - vadd@1");

  sandbox("fault", "n3 0 none");
  await_card("n3:0", "free");
  ok("davit op rollback 2");
  await_held("vadd@1 vadd@1 vadd@1 vadd@1");

  const int holder = occupy("-w n1 --fpga-fw=vadd");
  ok("timeout 120 davit node reprogram n[1-4] --fw matmul --at-once 1 >rollout 2>&1 &");
  await("the rollout", [&] { return json("davit op list").size() == 1; });
  ok("davit op cancel 4");
  finish(holder);
  EXPECT_THAT(refused("davit op watch 4"), HasSubstr("cancelled"));
  EXPECT_EQ(held(), "vadd@1 vadd@1 vadd@1 vadd@1");
}

TEST_F(Rollout, AStagedVersionIsPromotedRolledBackWithItsQueuedJobsAndRetired) {
  up("--nodes 1");
  const std::string tell = "basename $DAVIT_FPGA_IMAGE .xclbin";
  ok("davit node reprogram n1 --fw vadd; davit sandbox image vadd new.xclbin --padding 8");
  const std::string first = ok("sha256sum <$BOX/firmware/vadd.xclbin | cut -c-64");
  const std::string second = ok("sha256sum <new.xclbin | cut -c-64");
  ok("davit fw add vadd new.xclbin --staged");
  const int early = submit("-H --fpga-fw=vadd -C odd", tell);
  const int by_module = submit("-H --fpga-module=vadd", tell);
  const int named = submit("-H --fpga-fw=vadd@2", tell);
  EXPECT_EQ(run("--fpga-fw=vadd", tell), first);

  EXPECT_EQ(json("davit fw promote vadd@2 --queued")["moved_jobs"], 2);
  EXPECT_EQ(job_field(early, "%f"), "odd&davit_can_vadd@2");
  EXPECT_THAT(ok(fmt::format("scontrol show job {}", early)), Not(HasSubstr("vadd@1")));
  await_held("vadd@2 vadd@2");
  ok("davit node reprogram n1 --fw vadd");
  EXPECT_THAT(ok("davit op rollback 2 2>&1"), HasSubstr("vadd@1 is current again; 2 queued jobs"));
  await_held("vadd@1 vadd@1");

  ok("davit fw retire vadd@2");
  EXPECT_THAT(refused("sbatch --fpga-fw=vadd@2 --wrap true"), HasSubstr("has retired version"));
  ok(fmt::format("scontrol release {},{},{}", early, by_module, named));
  for (const int job : {early, by_module, named}) {
    EXPECT_EQ(outcome(job), "COMPLETED");
    EXPECT_EQ(output(job), job == named ? second : first);
  }
}

TEST_F(Rollout, AVersionThatDoesNotLoadReachesOneCardAndNoJob) {
  up();
  ok("davit node reprogram n[1-2] --fw vadd; davit sandbox image broken bad.xclbin --kernel vadd");
  ok("davit fw add vadd bad.xclbin");
  await("the verdict",
        [&] { return events().find("so vadd@1 is current again") != std::string::npos; });
  EXPECT_THAT(ok("davit status"), HasSubstr("vadd@2 failed its first load"));
  await("the snapshot",
        [&] { return sh("grep -q '^firmware vadd 1 current' $BOX/manager/snapshot").status == 0; });
  EXPECT_THAT(run("--fpga-fw=vadd", "davit-example-vadd"), HasSubstr("sums are right"));
  EXPECT_EQ(ok("cat $BOX/n*/card*/log | grep -c failed-load"), "1");
}

TEST_F(Rollout, JobsThatQueuedForAVersionThatDoesNotLoadRunWithTheOneBefore) {
  up("--nodes 1 --cards 1");
  run("--fpga-fw=vadd", "true");
  const int busy = occupy("--fpga-fw=matmul");
  ok("davit sandbox image broken bad.xclbin --kernel vadd; davit fw add vadd bad.xclbin");
  const std::string script = "davit-example-vadd";
  const std::array jobs{submit("--fpga-fw=vadd", script), submit("--fpga-module=vadd", script)};
  const int insists = submit("--hold --fpga-fw=vadd@2", script);
  finish(busy);
  for (const int job : jobs) {
    EXPECT_EQ(outcome(job), "COMPLETED") << output(job);
    EXPECT_THAT(job_field(job, "%f"), HasSubstr("davit_can_vadd@1"));
  }
  EXPECT_THAT(events(), HasSubstr("moved from vadd@2 to vadd@1"));
  ok(fmt::format("scontrol release {}", insists));
  EXPECT_EQ(outcome(insists), "FAILED");
  EXPECT_THAT(output(insists), HasSubstr("cannot load vadd@2"));
}

TEST_F(Rollout, AListOfFirmwareFallsBackToo) {
  up("--nodes 1");
  const int busy = occupy("--fpga-fw=vadd:2");
  ok("davit sandbox image broken bad.xclbin --kernel vadd; davit fw add vadd bad.xclbin");
  const int job = submit("--fpga-fw=matmul,vadd", "echo $DAVIT_FPGA_FW");
  finish(busy);
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_THAT(output(job), testing::EndsWith("matmul,vadd"));
}

TEST_F(Rollout, SyncAddsWhatChangedInACheckoutAndJobsFindTheFilesBesideTheImage) {
  up("--nodes 1");
  ok("mkdir -p repo/.git/x repo/soft; davit sandbox image vadd repo/soft/a.xclbin --padding 8; "
     "echo one >repo/soft/cpu.elf");
  write("repo/.git/x/firmware.toml", "not a package");
  write("repo/soft/firmware.toml",
        "format = 1\nname = 'soft'\nimages = ['a.xclbin']\nfiles = ['cpu.elf']\n");
  const auto sync = [&] { return ok("davit fw sync repo --noheader | awk '{ print $1, $2 }'"); };
  EXPECT_EQ(sync(), "soft@1 added");
  EXPECT_EQ(sync(), "soft@1 unchanged");
  const int queued = submit("-H --fpga-fw=soft", "cat $DAVIT_FPGA_FILES/cpu.elf", kFirstUser);
  ok("echo two >repo/soft/cpu.elf");
  EXPECT_EQ(sync(), "soft@2 added");
  EXPECT_EQ(run("--fpga-fw=soft", "cat $DAVIT_FPGA_FILES/cpu.elf", kFirstUser), "two");
  ok(fmt::format("scontrol release {}", queued));
  EXPECT_EQ(outcome(queued), "COMPLETED");
  EXPECT_EQ(output(queued), "one");
  EXPECT_EQ(ok("grep -c 'is fetching image' $BOX/log/manager.log"), "3");

  ok("echo \"version = '1'\" >>repo/soft/firmware.toml");
  EXPECT_THAT(refused("davit fw sync repo"), HasSubstr("soft@1 has other modules or files"));
}

using Health = Cluster;

TEST_F(Health, AHotCardFinishesItsJobTakesNoOtherAndReturnsWhenItHasCooled) {
  up("--nodes 1");
  const int job = occupy("--fpga-fw=vadd");
  sandbox("fault", "n1 0 overheats");
  await_card("n1:0", "faulty");
  EXPECT_EQ(card("n1:0")["reason"], "the card has reached 95 C");
  EXPECT_THAT(finish(job, "davit-example-vadd"), HasSubstr("sums are right"));
  EXPECT_EQ(run("--fpga-fw=vadd", "echo $DAVIT_FPGA_BDF"), kBdf1);
  sandbox("fault", "n1 0 none");
  await_card("n1:0", "free");
  EXPECT_THAT(card_log("n1", 0).back(), testing::StartsWith("load verify"));
}

TEST_F(Health, ATrippedCardIsResetOnceIdleHoweverOftenItHappens) {
  up("--nodes 1 --cards 1");
  const auto resets = [&] { return std::ranges::count(card_log("n1", 0), "reset - - 0"); };
  for (int trips = 1; trips <= 5; ++trips) {
    const int job = occupy("--fpga-fw=vadd", "davit-example-vadd", kFirstUser);
    sandbox("fault", "n1 0 trips");
    write(fmt::format("then-{}", job), "sleep .6");
    EXPECT_EQ(outcome(job), "FAILED");
    await("the reset", [&] { return resets() == trips; });
  }
  EXPECT_THAT(ok("srun --fpga-fw=vadd davit-example-vadd", kFirstUser), HasSubstr("are right"));
  EXPECT_EQ(resets(), 5);
  EXPECT_THAT(events(), HasSubstr("reset it, since the card's firewall has tripped"));
  EXPECT_THAT(ok("davit events --json"), Not(HasSubstr("card_faulty")));
}

TEST_F(Health, AHungKernelIsResetBeforeItsUsersNextJob) {
  up("--nodes 1 --cards 1");
  run("--fpga-fw=vadd", "card-probe hang $DAVIT_FPGA_BDF $DAVIT_FPGA_IMAGE", kFirstUser);
  EXPECT_THAT(ok("srun --fpga-fw=vadd davit-example-vadd", kFirstUser), HasSubstr("are right"));
  EXPECT_THAT(events(), HasSubstr("reset it, since a kernel has hung"));
}

TEST_F(Health, ACardThatKeepsLeavingServiceStaysOutUntilItIsReset) {
  up("--nodes 1 --cards 1");
  const auto returns = [&] { return sh("davit events | grep -c 'passed its check'").out; };
  for (int time = 1; time <= 3; ++time) {
    sandbox("fault", "n1 0 overheats");
    await_card("n1:0", "faulty");
    sandbox("fault", "n1 0 none");
    if (time < 3) await("its return", [&] { return returns() == fmt::format("{}\n", time); });
  }
  await("the verdict", [&] { return events().find("failed 3 times within") != std::string::npos; });

  sandbox("kill", "agent:n1");
  sandbox("start", "agent:n1");
  ok("sleep 3");
  EXPECT_EQ(card("n1:0")["state"], "faulty");
  EXPECT_THAT(card("n1:0")["reason"], AllOf(HasSubstr("95 C"), HasSubstr("davit card reset")));
  ok("davit card reset n1:0");
  EXPECT_THAT(run("--fpga-fw=vadd", "davit-example-vadd"), HasSubstr("sums are right"));
}

TEST_F(Health, ALibraryThatDoesNotFitTheDriverShowsInTheDoctorAndNotInAJob) {
  up("--nodes 1 --cards 1");
  const std::string doctor = "davit sandbox exec $BOX n1 -- davit doctor";
  const std::string version = " >$BOX/n1/pci/drivers/xocl/module/version";
  ok("echo 2.14.354," + version);
  EXPECT_THAT(sh(doctor).out, HasSubstr("a mix that AMD does not support"));
  ok("echo 2.25.00," + version);
  const auto names_both = HasSubstr("library of XRT 2.13 does not fit the driver of XRT 2.25");
  EXPECT_THAT(refused(doctor), names_both);
  await_card("n1:0", "faulty");
  EXPECT_THAT(card("n1:0")["reason"], names_both);
}

}  // namespace
}  // namespace davit::test
