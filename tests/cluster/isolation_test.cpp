#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

// Prints, for each card and then the GPU, whether it opens.
const std::string kTryDevices = fmt::format(
    "for card in {} {}; do card-probe open $card 2>/dev/null && echo -n 'yes ' || echo -n 'no '; "
    "done\n"
    "test -r /dev/gpu0 && echo gpu || echo no-gpu",
    kBdf0, kBdf1);

class Isolation : public Cluster, public testing::WithParamInterface<int> {
 protected:
  void SetUp() override {
    if (!has_cgroups(GetParam())) GTEST_SKIP() << "this host has no cgroup v" << GetParam();
    up(fmt::format("--nodes 1 --cgroup {} --slurm-conf PrologFlags=Alloc,DeferBatch,Contain",
                   GetParam()));
  }
};
INSTANTIATE_TEST_SUITE_P(Cgroup, Isolation, testing::Values(1, 2),
                         testing::PrintToStringParamName());

TEST_P(Isolation, TwoUsersOpenTheirOwnCardAndNotTheOthers) {
  const int first = occupy("--fpga-fw=vadd", ":", kFirstUser);
  const int second = occupy("--fpga-fw=vadd", kTryDevices, kSecondUser);
  EXPECT_EQ(finish(first, kTryDevices), "yes no no-gpu");
  EXPECT_EQ(finish(second), "no yes no-gpu");
}

TEST_P(Isolation, TwoJobsOfOneUserAreKeptApartInEveryStep) {
  write("try.sh", "#!/bin/bash\n" + kTryDevices);
  const int first = occupy("--fpga-fw=vadd", ":", kFirstUser);
  EXPECT_EQ(run("--fpga-fw=vadd -n2", "./try.sh; srun ./try.sh", kFirstUser),
            "no yes no-gpu\nno yes no-gpu\nno yes no-gpu");
  EXPECT_EQ(run("", "./try.sh", kFirstUser), "no no no-gpu");
  finish(first);
}

TEST_P(Isolation, EvenRootsJobOpensNoCardWithoutALease) {
  EXPECT_EQ(run("", kTryDevices), "no no no-gpu");
  EXPECT_EQ(run("--gres=gpu:1", kTryDevices), "no no gpu");
  EXPECT_EQ(run("--gres=gpu:1,fpga:1", kTryDevices), "yes no gpu");
}

// pam_slurm_adopt moves an ssh session into this step's cgroup.
TEST_P(Isolation, TheExternStepIsConfinedToo) {
  const int job = occupy("--fpga-fw=vadd");
  write("adopted.sh", fmt::format(R"(#!/bin/bash
echo 0 >$(grep -l . $(find /sys/fs/cgroup/{} -path '*/job_{}/step_extern/*' -not -path '*/slurm/*' -name cgroup.procs) | tail -1)
{})",
                                  GetParam() == 1 ? "devices" : "", job, kTryDevices));
  EXPECT_EQ(ok("davit sandbox exec $BOX n1 -- ./adopted.sh"), "yes no no-gpu");
  finish(job);
}

TEST_P(Isolation, HoldsWithTheAgentDown) {
  const int job = occupy("--fpga-fw=vadd", ":", kFirstUser);
  sandbox("kill", "agent:n1");
  write("try.sh", "#!/bin/bash\n" + kTryDevices);
  EXPECT_EQ(run("", "./try.sh", kFirstUser), "no no no-gpu");
  EXPECT_EQ(finish(job, "srun ./try.sh"), "yes no no-gpu");
}

TEST_P(Isolation, ACardsNewDeviceNumberIsClosedToRunningStepsAndOpenToItsJob) {
  const int job = occupy("--fpga-fw=vadd", ":", kFirstUser);
  const int bystander = occupy("", ":", kFirstUser);
  // As after a reset that another driver got in the way of.
  ok("cd $BOX/n1/card0/attributes/drm; davit sandbox exec $BOX n1 -- sh -c 'mknod -m 600 "
     "/dev/dri/renderD140 c 63 7 && mv renderD128 renderD140 && rm /dev/dri/renderD128'");
  await("the agent to notice", [&] {
    return sh("davit sandbox exec $BOX n1 -- getfacl /dev/dri/renderD140 | grep daemon").status ==
           0;
  });
  const std::string look = "test -r /dev/dri/renderD140 && echo yes || echo no";
  EXPECT_EQ(finish(bystander, look), "no");
  EXPECT_EQ(finish(job, look), "yes");
}

TEST_P(Isolation, OnlyRootHasAManagementFunctionAndInAJobOnlyThatOfItsOwnCard) {
  const std::string look = "for file in /dev/xclmgmt*; do test -w $file && echo $file; done; true";
  EXPECT_EQ(run("--fpga-fw=vadd", look, kFirstUser), "");
  EXPECT_EQ(run("", look), "");
  EXPECT_EQ(run("--fpga-fw=vadd", look), "/dev/xclmgmt15104");
}

class Handover : public Cluster {
 protected:
  void SetUp() override { up("--nodes 1 --cards 1"); }
  std::string outside_jobs(const std::string& user) const {
    return fmt::format(
        "davit sandbox exec $BOX n1 -- setpriv --reuid {0} --regid {0} --init-groups ", user);
  }
};

TEST_F(Handover, ACardIsClosedOutsideItsLeaseAndItsUserCannotOpenItUp) {
  const std::string open = "card-probe open " + kBdf0;
  refused(outside_jobs(kFirstUser) + open);
  const int job = occupy("--fpga-fw=vadd", "chmod 666 /dev/dri/renderD128 2>/dev/null", kFirstUser);
  ok(outside_jobs(kFirstUser) + open);
  refused(outside_jobs(kSecondUser) + open);
  finish(job);
  refused(outside_jobs(kFirstUser) + open);
}

TEST_F(Handover, TheNextUserCannotReadTheLastOnesData) {
  for (const char* next : {"--fpga-fw=vadd", "--fpga-fw=matmul", "--gres=fpga:1"}) {
    run("--fpga-fw=vadd", "card-probe write $DAVIT_FPGA_BDF secret", kFirstUser);
    EXPECT_EQ(run("--fpga-fw=vadd", "card-probe read $DAVIT_FPGA_BDF", kFirstUser),
              "[secret][secret]");
    EXPECT_EQ(run(next, "card-probe read $DAVIT_FPGA_BDF", kSecondUser), "[][]") << next;
  }
}

TEST_F(Handover, AnOwnImageThatProgramsNothingCannotInheritTheCardsDesign) {
  edit("manager.toml", "/^auto_flash/a own_images = true");
  reload("manager");
  // Its mode becomes that of a flat shell, and then that of an emulator.
  const auto with_mode = [&](int mode) {
    ok(fmt::format(R"(cp $BOX/firmware/vadd.xclbin own.xclbin; printf '\{}' | )"
                   "dd of=own.xclbin bs=1 seek=332 conv=notrunc status=none",
                   mode));
  };
  with_mode(0);
  EXPECT_THAT(refused("srun --fpga-fw=./own.xclbin true"), HasSubstr("would program nothing"));
  for (const int mode : {4, 5, 6}) {
    with_mode(mode);
    EXPECT_THAT(refused("davit fw add own own.xclbin"), HasSubstr("for an emulator"));
  }
}

TEST_F(Handover, WithoutAnImageToWipeWithACardStaysWithItsLastUser) {
  run("--fpga-fw=vadd", "card-probe write $DAVIT_FPGA_BDF secret", kFirstUser);
  ok("for name in vadd matmul counter; do davit fw remove $name; done; mv "
     "$BOX/firmware/verify.xclbin .");
  const auto says_what_to_add = HasSubstr("install its shell's package, or add a firmware");
  await("the verdict", [&] { return testing::Value(ok("davit card list"), says_what_to_add); });
  EXPECT_EQ(ok("srun --gres=fpga:1 card-probe read " + kBdf0, kFirstUser), "[secret][secret]");
  refused("srun --gres=fpga:1 true", kSecondUser);

  ok("davit fw add verify verify.xclbin");
  await("the card", [&] { return sh("sbatch --test-only --gres=fpga:1 --wrap=:").status == 0; });
  EXPECT_EQ(run("--gres=fpga:1", "card-probe read " + kBdf0, kSecondUser), "[][]");
}

TEST_F(Handover, TheNextUserNeverGetsAnImageLoadedUnderACatalogUuid) {
  // So that no poll sees the card blank, which would give the forgery away.
  edit("agent-n1.toml", R"(s/^poll_interval.*/poll_interval = "1h"/)");
  reload("agent-n1");
  const std::string uuid = json("davit fw inspect $BOX/firmware/vadd.xclbin")["uuid"];
  ok("davit sandbox image matmul forged.xclbin --kernel vadd --uuid " + uuid);
  const std::string sum = "card-probe sum $DAVIT_FPGA_BDF $BOX/firmware/vadd.xclbin";
  for (const char* next : {"--fpga-fw=vadd", "--gres=fpga:1"}) {
    EXPECT_EQ(
        run("--fpga-fw=vadd", "card-probe load $DAVIT_FPGA_BDF forged.xclbin; " + sum, kFirstUser),
        "12");
    EXPECT_EQ(run(next, sum, kSecondUser), "7") << next;
  }
  EXPECT_EQ(total_loads(), 1);
  EXPECT_EQ(card("n1:0")["scrubs"], 4);
}

TEST_F(Handover, TheAgentsRestartDoesNotMakeADirtyCardClean) {
  run("--fpga-fw=vadd", "card-probe write $DAVIT_FPGA_BDF secret", kFirstUser);
  sandbox("kill", "agent:n1");
  sandbox("start", "agent:n1");
  EXPECT_EQ(
      run("--fpga-fw=vadd",
          "card-probe read $DAVIT_FPGA_BDF; card-probe write $DAVIT_FPGA_BDF secret", kSecondUser),
      "[][]");
  sandbox("kill", "agent:n1");
  ok("rm -r $BOX/n1/state");
  // The card is withdrawn until the manager has spoken, and the job must come after that.
  sandbox("kill", "manager");
  for (const auto& step : {std::pair("agent:n1", "sim:0"), std::pair("manager", "sim:1")}) {
    sandbox("start", step.first);
    await(step.second,
          [&] { return node_field("n1", "%G").find(step.second) != std::string::npos; });
  }
  EXPECT_EQ(run("--gres=fpga:1", "card-probe read $DAVIT_FPGA_BDF", kFirstUser), "[][]");
}

TEST_F(Handover, AnIdleCardIsScrubbedInTheBackground) {
  run("--fpga-fw=vadd", "card-probe write $DAVIT_FPGA_BDF secret", kFirstUser);
  edit("agent-n1.toml", R"(s/^scrub_delay.*/scrub_delay = "100ms"/)");
  reload("agent-n1");
  await("the scrub", [&] { return card("n1:0")["scrubs"] == 2; });
  const int job = occupy("--fpga-fw=vadd", "card-probe read $DAVIT_FPGA_BDF", kSecondUser);
  EXPECT_EQ(card_log("n1", 0).size(), 2);
  EXPECT_EQ(finish(job), "[][]");
}

TEST_F(Handover, AProcessThatKeepsTheCardOpenDoesNotOutliveTheLease) {
  const int job = occupy("--fpga-fw=vadd", ":", kFirstUser);
  ok(outside_jobs(kFirstUser) +
     "bash -c 'exec 3<>/dev/dri/renderD128; echo $$ >holder; exec sleep 600' >/dev/null 2>&1 &");
  await("the holder", [&] { return sh("test -s holder").status == 0; });
  finish(job);
  EXPECT_EQ(run("--fpga-fw=vadd", "grep -s '^State:.[^Z]' /proc/$(cat holder)/status || echo gone",
                kSecondUser),
            "gone");
  EXPECT_THAT(events(), HasSubstr("kept the card open after its lease"));
}

TEST_F(Handover, ACardInUseFromBeforeDavitIsLeftAloneUntilItIsClosed) {
  sandbox("kill", "agent:n1");
  ok("rm -r $BOX/n1/state; davit sandbox exec $BOX n1 -- chmod 666 /dev/dri/renderD128");
  ok(outside_jobs(kFirstUser) +
     "bash -c 'exec 3<>/dev/dri/renderD128; echo $$ >holder; exec sleep 600' >/dev/null 2>&1 &");
  await("the holder", [&] { return sh("test -s holder").status == 0; });
  sandbox("start", "agent:n1");
  const std::string reason = fmt::format("held open by process {} of uid 1", ok("cat holder"));
  await(reason, [&] { return card("n1:0")["reason"] == reason; });
  EXPECT_EQ(card("n1:0")["state"], "drained");
  ok("kill $(cat holder)");
  await_card("n1:0", "free");
}

}  // namespace
}  // namespace davit::test
