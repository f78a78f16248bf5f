#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

using Launch = Cluster;

TEST_F(Launch, AnXrtProgramRunsOnTheCardThatDavitProgrammed) {
  up();
  EXPECT_EQ(run("--fpga-fw=vadd --ib-sl=1", "echo $DAVIT_FPGA_FW $DAVIT_IB_SL; davit-example-vadd",
                kFirstUser),
            "vadd 1\nvadd on " + kBdf0 + ": 4096 of 4096 sums are right");
  EXPECT_THAT(card_log("n1", 0), testing::ElementsAre(testing::MatchesRegex("load vadd .* 0")));
}

TEST_F(Launch, SecondJobReusesTheLoadedCard) {
  up();
  run("--fpga-fw=vadd -w n2", "davit-example-vadd");
  EXPECT_EQ(run("--fpga-fw=vadd", "davit-example-vadd >/dev/null; hostname"), "n2");
  EXPECT_EQ(ok("for i in 1 2 3; do srun -Q --fpga-fw=vadd hostname; done | xargs"), "n2 n2 n2");
  EXPECT_EQ(total_loads(), 1);
  EXPECT_EQ(card_log("n2", 0).size(), 1);
}

TEST_F(Launch, ANewFirmwareTakesAnEmptyCardAndThenTheLeastRecentlyUsed) {
  up("--nodes 1");
  ok("davit sandbox image vadd third.xclbin --padding 8 && davit fw add third third.xclbin");
  EXPECT_EQ(run("--fpga-fw=vadd", "echo $DAVIT_FPGA_BDF"), kBdf0);
  EXPECT_EQ(run("--fpga-fw=matmul", "echo $DAVIT_FPGA_BDF"), kBdf1);
  EXPECT_EQ(run("--fpga-fw=vadd", "echo $DAVIT_FPGA_BDF"), kBdf0);
  EXPECT_EQ(run("--fpga-fw=third", "echo $DAVIT_FPGA_BDF"), kBdf1);
  EXPECT_EQ(total_loads(), 3);
}

TEST_F(Launch, JobsSpillOverFromABusyCardWithoutWaitingForBackfill) {
  up("--cards 1 --slurm-conf SchedulerParameters=ignore_prefer_validation,bf_interval=-1");
  const int first = occupy("--fpga-fw=vadd");
  EXPECT_EQ(run("--fpga-fw=vadd", "hostname"), "n2");
  finish(first);
  await_idle();
  EXPECT_THAT(node_field("n1", "%f"), HasSubstr("davit_fw_vadd@1"));
}

TEST_F(Launch, WithoutThePreferenceJobsRunUnderTheBuiltinScheduler) {
  up("--slurm-conf SchedulerType=sched/builtin");
  edit("job_submit.lua", "1a davit.prefer_loaded = false");
  run("--fpga-fw=vadd -w n2", "true");
  EXPECT_EQ(run("--fpga-fw=vadd", "hostname"), "n1");
}

TEST_F(Launch, SbatchLinesSrunAndSallocAllWork) {
  up();
  EXPECT_THAT(run("",
                  "#SBATCH --fpga-fw=vadd\n#SBATCH --ib-sl=bulk\nsrun davit-example-vadd; echo "
                  "$DAVIT_IB_SL"),
              testing::EndsWith("sums are right\n2"));
  EXPECT_THAT(ok("srun --fpga-fw=vadd@1 davit-example-vadd", kFirstUser),
              HasSubstr("4096 of 4096"));
  EXPECT_EQ(ok("salloc -Q --fpga-fw=matmul --ib-sl=1 srun printenv DAVIT_FPGA_FW UCX_IB_SL"),
            "matmul\n1");
}

TEST_F(Launch, TheCommandLineOverridesTheScript) {
  up();
  EXPECT_EQ(run("--fpga-fw=matmul", "#SBATCH --fpga-fw=vadd\necho $DAVIT_FPGA_FW"), "matmul");
}

TEST_F(Launch, EachArrayTaskHasACardOfItsOwn) {
  up("--nodes 1");
  submit("--fpga-fw=vadd --array=1-6 -o task%a.txt",
         "mkdir using-$DAVIT_FPGA_BDF && davit-example-vadd && sleep .2 && rmdir "
         "using-$DAVIT_FPGA_BDF");
  await_idle();
  EXPECT_EQ(ok("cat task?.txt | grep -c 'sums are right'; cat task?.txt | wc -l"), "6\n6");
  EXPECT_EQ(total_loads(), 2);
}

TEST_F(Launch, AnArraySpreadsBeyondTheNodeThatHasItsFirmware) {
  up("--cards 1");
  run("--fpga-fw=vadd", "true");
  submit("--fpga-fw=vadd --array=1-2",
         "touch at-$(hostname); until [ -e at-n1 -a -e at-n2 ]; do sleep .05; done");
  EXPECT_EQ(total_loads(), 2);
}

TEST_F(Launch, AMultiNodeJobGetsSeveralCardsOnEachNode) {
  up();
  EXPECT_EQ(run("--fpga-fw=vadd -N2 --gres=fpga:2",
                "srun -l davit-example-vadd | cut -d' ' -f1,4 | sort"),
            fmt::format("0: {0}:\n0: {1}:\n1: {0}:\n1: {1}:", kBdf0, kBdf1));
}

TEST_F(Launch, AScriptWaitsForTheSlowestOfItsNodes) {
  up("--cards 1");
  run("--fpga-fw=vadd -w n1", "true");
  sandbox("load-time", "2s");
  EXPECT_EQ(run("--fpga-fw=vadd -N2", "cat $BOX/n2/card0/design"), "vadd");
}

TEST_F(Launch, ARequeuedJobIsLeasedAgain) {
  up("--nodes 1 --cards 1");
  const int job = occupy("--fpga-fw=vadd",
                         "davit-example-vadd >/dev/null && echo run ${SLURM_RESTART_COUNT:-0}");
  ok(fmt::format("scontrol requeue {}", job));
  await("the second run", [&] { return output(job).ends_with("run 1"); });
  await("its lease", [&] { return card("n1:0")["job"] == job; });
  finish(job);
  EXPECT_EQ(total_loads(), 1);
}

TEST_F(Launch, ARequeuedJobWhosePrologIsSkippedIsLeasedAgain) {
  up("--nodes 1 --cards 1");
  const int job = occupy("--gres=fpga:1", "echo run ${SLURM_RESTART_COUNT:-0} $DAVIT_FPGA_BDF");
  // slurmd forgets earlier runs at most every two seconds, and these steps use that up.
  const int busy = submit("", "until [ -e calm ]; do srun true; done");
  for (int run = 1; run <= 2; ++run) {
    ok(fmt::format("scontrol requeue {}", job));
    await("the requeue", [&] { return job_field(job, "%T") == "PENDING"; });
    ok(fmt::format("sleep 1; scontrol update job={} StartTime=now", job));
    await("the next run",
          [&] { return output(job).find(fmt::format("run {}", run)) != std::string::npos; });
    EXPECT_THAT(output(job), testing::EndsWith(kBdf0));
  }
  ok("touch calm");
  EXPECT_EQ(outcome(busy), "COMPLETED");
  finish(job);
}

TEST_F(Launch, GresAloneLeasesCardsWithoutProgrammingThem) {
  up("--nodes 1");
  EXPECT_EQ(run("--gres=fpga:2",
                "echo $DAVIT_FPGA_BDF ${DAVIT_FPGA_FW-none} ${DAVIT_FPGA_IMAGE-none}\n"
                "card-probe sum ${DAVIT_FPGA_BDF#*,} $BOX/firmware/vadd.xclbin",
                kFirstUser),
            kBdf1 + "," + kBdf0 + " none none\n7");
  EXPECT_EQ(total_loads(), 0);
}

TEST_F(Launch, TheServiceLevelIsExportedForEveryStack) {
  up("--cards 0");
  EXPECT_EQ(
      run("--ib-sl=latency",
          "srun env | grep -E '(_SL|_LEVEL|_level)=1$' | cut -d= -f1 | LC_ALL=C sort | xargs"),
      "APPTAINERENV_DAVIT_IB_SL "
      "DAVIT_IB_SL FI_OPX_SL HFI_SL MC_IB_SL MV2_DEFAULT_SERVICE_LEVEL MVP_DEFAULT_SERVICE_LEVEL "
      "NCCL_IB_SL "
      "NVSHMEM_IB_SL OMPI_MCA_btl_openib_ib_service_level PSM3_NIC_SL UCX_IB_SL");
}

TEST_F(Launch, AnExclusiveJobGetsOnlyTheCardsThatItAskedFor) {
  up("--nodes 1");
  EXPECT_EQ(run("--exclusive", "echo ${DAVIT_FPGA_BDF-none}"), "none");
  EXPECT_EQ(run("--exclusive --fpga-fw=vadd", "echo $DAVIT_FPGA_BDF"), kBdf0);
}

TEST_F(Launch, EachPartOfAHeterogeneousJobGetsItsOwnFirmware) {
  up();
  const std::string both =
      "srun --het-group=0 printenv DAVIT_FPGA_FW; srun --het-group=1 printenv DAVIT_FPGA_FW";
  for (const auto& [options, lines] :
       {std::pair("--fpga-fw=vadd -w n1 : --fpga-fw=matmul -w n2", ""),
        {"", "#SBATCH --fpga-fw=vadd -w n1\n#SBATCH hetjob\n#SBATCH --fpga-fw=matmul -w n2\n"}}) {
    const int job = submit(options, lines + both);
    await_idle();
    EXPECT_EQ(output(job), "vadd\nmatmul");
  }
}

TEST_F(Launch, AHeterogeneousJobStartsWhateverTheCardsHold) {
  up();
  run("--fpga-fw=vadd -w n1", "true");
  const std::string show = " sh -c 'echo ${DAVIT_FPGA_FW-none} ${DAVIT_IB_SL-none}'";
  EXPECT_EQ(ok("srun -Ql --fpga-fw=vadd --ib-sl=1" + show + " : --fpga-fw=matmul --ib-sl=2" + show +
               " | sort"),
            "0: vadd 1\n1: matmul 2");
  EXPECT_EQ(ok("srun -Ql -n1" + show + " : --fpga-fw=vadd" + show + " | sort"),
            "0: none none\n1: vadd none");
  const int job = submit("--fpga-fw=vadd : --fpga-fw=vadd", "echo ran");
  await_idle();
  EXPECT_EQ(output(job), "ran");
}

TEST_F(Launch, NoJobWaitsForBackfillBecauseItsPreferenceCannotBeMet) {
  up("--nodes 3 --slurm-conf "
     "SchedulerParameters=ignore_prefer_validation,batch_sched_delay=0,bf_interval=-1");
  EXPECT_EQ(run("--fpga-fw=vadd -w n2", "hostname"), "n2");
  EXPECT_EQ(run("--fpga-fw=vadd -x n2", "hostname"), "n1");
  run("--fpga-fw=vadd -N3", "true");
  run("--fpga-fw=matmul -w n1", "true");
  ok("davit node drain n1 --reason x");
  EXPECT_EQ(run("--fpga-fw=matmul", "hostname"), "n2");
  ok("scontrol create reservation=r nodes=n3 start=now duration=10 users=root");
  EXPECT_EQ(run("--fpga-fw=matmul --reservation=r -t1", "hostname"), "n3");
}

TEST_F(Launch, TheExampleFailsOnACardThatDoesNotAdd) {
  up("--nodes 1 --cards 1");
  ok("davit sandbox image matmul other.xclbin --kernel vadd && davit fw add other other.xclbin");
  ok("srun --fpga-fw=vadd davit-example-vadd");
  EXPECT_THAT(refused("srun --fpga-fw=other davit-example-vadd"), HasSubstr(": 0 of 4096"));
}

TEST_F(Launch, AJobSubmittedFromAJobInheritsNothing) {
  up();
  write("inner.sh", "#!/bin/sh\nenv | grep -E '^DAVIT_(FPGA|IB)|UCX_IB|ib-preload'; echo done\n");
  const int inner = std::stoi(run("--fpga-fw=vadd --ib-sl=1", "sbatch --parsable inner.sh"));
  EXPECT_EQ(outcome(inner), "COMPLETED");
  EXPECT_EQ(output(inner), "done");
}

TEST_F(Launch, TheUsersOwnConstraintPreferenceAndGresSurvive) {
  up("--nodes 3");
  run("--fpga-fw=vadd -w n1", "true");
  EXPECT_EQ(run("--fpga-fw=vadd -C even", "hostname"), "n2");
  run("--fpga-fw=matmul -w n1", "true");
  EXPECT_EQ(run("--fpga-fw=matmul --prefer=even", "hostname"), "n2");
  EXPECT_EQ(run("--fpga-fw=vadd -C odd --prefer=even", "hostname"), "n1");
  EXPECT_EQ(run("--fpga-fw=vadd --gres=gpu:1", "test -r /dev/gpu0 && echo $DAVIT_FPGA_FW"), "vadd");
}

TEST_F(Launch, AnOrInTheUsersConstraintDoesNotDefeatDavits) {
  up();
  ok("echo davit_sim_other_1 | tee $BOX/n1/card?/attributes/rom.u.0/VBNV");
  await("n1 to lose vadd",
        [&] { return node_field("n1", "%b") == "odd,davit_sl_0,davit_sl_1,davit_sl_2"; });
  for (const char* constraint : {"odd|even", "[odd|even]", "(odd|even)"}) {
    EXPECT_EQ(run(fmt::format("--fpga-fw=vadd -C '{}'", constraint), "hostname"), "n2")
        << constraint;
  }
  EXPECT_EQ(run("--fpga-fw=vadd --prefer='odd|even'", "hostname"), "n2");
  EXPECT_THAT(events(), Not(HasSubstr("no card here")));
}

TEST_F(Launch, AQueuedJobKeepsTheVersionThatItWasGiven) {
  up("--nodes 1");
  const int queued =
      submit("--hold --fpga-fw=vadd", "cmp $DAVIT_FPGA_IMAGE $BOX/firmware/vadd.xclbin");
  EXPECT_EQ(ok("davit sandbox image vadd new.xclbin --padding 8 && davit fw add vadd new.xclbin"),
            "added vadd@2");
  run("--fpga-fw=vadd", "cmp $DAVIT_FPGA_IMAGE new.xclbin");
  EXPECT_THAT(refused("davit fw remove vadd@1"), HasSubstr(fmt::format("such as job {}", queued)));
  ok(fmt::format("scontrol release {}", queued));
  EXPECT_EQ(outcome(queued), "COMPLETED");
  EXPECT_EQ(ok("davit fw remove vadd@1"), "removed vadd@1");
}

TEST_F(Launch, AJobThatLoadsItsOwnImageLeavesTheRecordTrue) {
  up("--nodes 1 --cards 1");
  ok("davit sandbox image matmul own.xclbin --padding 8");
  run("--fpga-fw=vadd", "card-probe load $DAVIT_FPGA_BDF own.xclbin");
  await("the record to follow", [&] { return card("n1:0")["firmware"].is_null(); });
  EXPECT_EQ(card("n1:0")["uuid"], json("davit fw inspect own.xclbin")["uuid"]);
  await("the feature to go",
        [&] { return node_field("n1", "%f").find("davit_fw_") == std::string::npos; });
  EXPECT_EQ(run("--fpga-fw=vadd", "cat $BOX/n1/card0/design"), "vadd");
  EXPECT_EQ(total_loads(), 2);
}

TEST_F(Launch, AJobCancelledDuringItsPrologLeavesTheRecordTrue) {
  up("--nodes 1 --cards 1 --load-time 2s");
  const int job = submit("--fpga-fw=vadd", "echo ran");
  await_card("n1:0", "programming");
  ok(fmt::format("scancel {}", job));
  await_idle();
  EXPECT_EQ(output(job), "");
  EXPECT_EQ(card("n1:0")["firmware"], "vadd");
  EXPECT_EQ(ok("cat $BOX/n1/card0/design"), "vadd");
  EXPECT_THAT(run("--fpga-fw=vadd", "davit-example-vadd"), HasSubstr("4096 of 4096"));
  EXPECT_EQ(total_loads(), 1);
}

TEST_F(Launch, ALoadThatOutlastsSlurmsPrologLimitDrainsNothing) {
  up("--nodes 1 --cards 1 --load-time 4s --slurm-conf PrologEpilogTimeout=3");
  EXPECT_THAT(run("--fpga-fw=vadd", "echo $SLURM_RESTART_COUNT; davit-example-vadd"),
              testing::StartsWith("1\nvadd on"));
  EXPECT_THAT(events(), HasSubstr("not ready before the deadline"));
  EXPECT_EQ(total_loads(), 1);
}

}  // namespace
}  // namespace davit::test
