#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

const std::string kSayWhere = "davit-example-vadd >/dev/null && echo $(hostname) $DAVIT_FPGA_BDF";

struct FaultCase {
  std::string kind;
  std::string reason;
};

class CardFault : public Cluster, public testing::WithParamInterface<FaultCase> {
 protected:
  void expect_only_the_first_card_out() const {
    await_idle();
    EXPECT_THAT(ok("davit card list | grep faulty"),
                testing::MatchesRegex("n1:0 [^\n]*" + GetParam().reason + "[^\n]*"));
  }

  void expect_it_back_after_repair() {
    sandbox("fault", "n1 0 none");
    await_card("n1:0", "free");
    const std::size_t cards = json("davit card list n1").size();
    const std::string gres = fmt::format("fpga:sim:{}", cards);
    await("Slurm to count it",
          [&] { return node_field("n1", "%G").find(gres) != std::string::npos; });
    EXPECT_THAT(run("--fpga-fw=vadd -w n1 --gres=" + gres, kSayWhere, kFirstUser),
                HasSubstr(kBdf0));
  }
};
INSTANTIATE_TEST_SUITE_P(Kinds, CardFault,
                         testing::Values(FaultCase{"load-fails", "known-good image does not load"},
                                         FaultCase{"hangs", "the card hung"},
                                         FaultCase{"vanishes", "vanished"}),
                         [](const auto& named) { return split(named.param.kind, "-").back(); });

TEST_P(CardFault, TheJobRunsOnceOnTheNodesOtherCard) {
  up("--nodes 1");
  sandbox("fault", "n1 0 " + GetParam().kind);
  EXPECT_EQ(run("--fpga-fw=vadd", kSayWhere), "n1 " + kBdf1);
  expect_only_the_first_card_out();
  EXPECT_THAT(node_field("n1", "%G"), HasSubstr("fpga:sim:1"));
  expect_it_back_after_repair();
}

TEST_P(CardFault, TheJobRunsOnceOnAnotherNode) {
  // An idle card's absence is noticed before any job is sent to it, so that fault comes mid-load.
  const bool during_load = GetParam().kind == "vanishes";
  up(during_load ? "--cards 1 --load-time 3s" : "--cards 1");
  if (!during_load) sandbox("fault", "n1 0 " + GetParam().kind);
  const int job = submit("--fpga-fw=vadd", kSayWhere);
  if (during_load) {
    await_card("n1:0", "programming");
    sandbox("fault", "n1 0 vanishes");
  }
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_EQ(output(job), "n2 " + kBdf0);
  EXPECT_THAT(ok(fmt::format("scontrol show job {}", job)), HasSubstr("Restarts=1"));
  sandbox("load-time", "200ms");
  expect_only_the_first_card_out();
  EXPECT_EQ(run("-w n1", "hostname"), "n1");
  expect_it_back_after_repair();
}

using Fault = Cluster;

TEST_F(Fault, AnImageThatLoadsNowhereFailsItsJobAndFaultsNoCard) {
  up();
  ok("davit sandbox image broken bad.xclbin && davit fw add bad bad.xclbin");
  const int job = submit("--fpga-fw=bad --gres=fpga:2", "touch ran");
  EXPECT_EQ(outcome(job), "FAILED");
  EXPECT_THAT(output(job), HasSubstr("n1: cannot load bad@1: Input/output error"));
  EXPECT_THAT(ok(fmt::format("scontrol show job {}", job)), HasSubstr("Restarts=0"));
  EXPECT_THAT(refused("srun -w n2 --fpga-fw=bad touch ran"), HasSubstr("cannot load bad@1"));
  await_idle();
  EXPECT_FALSE(path_exists(work() / "ran"));
  await("four free cards", [&] { return json("davit status")["cards"]["free"] == 4; });
  run("--fpga-fw=vadd -N2 --gres=fpga:2", "srun davit-example-vadd");
}

TEST_F(Fault, WithoutAReferenceImageOneThatLoadedBeforeIsTheTest) {
  up("--nodes 1");
  ok("rm $BOX/firmware/verify.xclbin");
  run("--fpga-fw=matmul", "true");
  sandbox("fault", "n1 1 load-fails");
  EXPECT_EQ(run("--fpga-fw=vadd", kSayWhere), "n1 " + kBdf0);
  await_card("n1:1", "faulty");
}

TEST_F(Fault, AnInteractiveJobThatCannotBeRequeuedIsToldWhy) {
  up("--nodes 1 --cards 1");
  sandbox("fault", "n1 0 load-fails");
  EXPECT_THAT(refused("srun --fpga-fw=vadd true"),
              HasSubstr("too few cards are free; card 0 is faulty: cannot load vadd@1"));
}

TEST_F(Fault, AJobCancelledWhileItsCardFailsStaysCancelled) {
  up("--cards 1 --load-time 1s");
  sandbox("fault", "n1 0 load-fails");
  const int job = submit("--fpga-fw=vadd", "echo ran");
  await_card("n1:0", "programming");
  ok(fmt::format("scancel {}", job));
  await_card("n1:0", "faulty");
  await_idle();
  EXPECT_EQ(job_field(job, "%T"), "CANCELLED");
  EXPECT_EQ(output(job), "");
}

TEST_F(Fault, AMultiNodeJobRunsOnceWhenOneOfItsNodesLosesItsCard) {
  up("--nodes 3 --cards 1");
  sandbox("fault", "n2 0 load-fails");
  EXPECT_EQ(run("--fpga-fw=vadd -N2", "srun sh -c '" + kSayWhere + "' | sort"),
            "n1 " + kBdf0 + "\nn3 " + kBdf0);
}

TEST_F(Fault, AMultiNodeJobThatCannotBeRequeuedRunsOnNoNode) {
  up("--cards 1");
  const auto break_n2 = [&] {
    sandbox("fault", "n2 0 none");
    ok("davit card reset n2:0");
    await("n2's card", [&] { return sh("srun --test-only -N2 --fpga-fw=vadd true").status == 0; });
    sandbox("fault", "n2 0 load-fails");
  };
  break_n2();
  const int job = submit("--fpga-fw=vadd -N2 --no-requeue", "touch ran");
  EXPECT_EQ(outcome(job), "FAILED");
  EXPECT_THAT(ok(fmt::format("scontrol show job {}", job)),
              HasSubstr("davit: n2: too few cards are free"));
  for (const char* command : {"srun", "salloc"}) {
    break_n2();
    EXPECT_THAT(refused(fmt::format("{} --fpga-fw=vadd -N2 touch ran", command)),
                HasSubstr("davit: n2: too few cards are free"));
  }
  await_idle();
  EXPECT_FALSE(path_exists(work() / "ran"));
}

TEST_F(Fault, ACardLostUnderAJobDoesNotCostItsNeighbour) {
  up("--nodes 1");
  const int job = occupy("--fpga-fw=vadd");
  sandbox("fault", "n1 0 vanishes");
  await_card("n1:0", "faulty");
  EXPECT_EQ(run("--fpga-fw=vadd", kSayWhere), "n1 " + kBdf1);
  write(fmt::format("then-{}", job), ":");
  EXPECT_EQ(outcome(job), "FAILED");
  EXPECT_THAT(output(job), HasSubstr("has vanished"));
  await_idle();
  EXPECT_THAT(node_field("n1", "%G"), HasSubstr("fpga:sim:1"));
}

TEST_F(Fault, ACardWhoseSysfsBlocksLeavesService) {
  up("--nodes 1");
  ok("cd $BOX/n1/card0/attributes/xmc*; mkfifo blocked; ln blocked fifo; mv blocked xmc_power");
  await_card("n1:0", "faulty");
  EXPECT_EQ(run("--fpga-fw=vadd", kSayWhere), "n1 " + kBdf1);
  ok("cd $BOX/n1/card0/attributes/xmc*; rm xmc_power; echo 0 >fifo");
  await_card("n1:0", "free");
}

TEST_F(Fault, ADamagedImageNeverReachesACard) {
  up("--nodes 1 --cards 1");
  run("--fpga-fw=vadd", "true");
  run("--fpga-fw=matmul", "true");
  const std::string file =
      json("davit fw show vadd")[0]["images"][0]["digest"].get<std::string>() + ".xclbin";
  ok("truncate -s 600 $BOX/n1/state/images/" + file);
  EXPECT_EQ(run("--fpga-fw=vadd", kSayWhere), "n1 " + kBdf0);

  const std::size_t touched = card_log("n1", 0).size();
  ok(fmt::format("truncate -s 600 $BOX/n1/state/images/{0} $BOX/manager/store/images/{0}", file));
  const int job = submit("--fpga-fw=vadd", kSayWhere);
  await("the finding",
        [&] { return events().find("does not match its digest") != std::string::npos; });
  EXPECT_EQ(card_log("n1", 0).size(), touched);
  ok("davit fw add vadd $BOX/firmware/vadd.xclbin");
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_THAT(output(job), testing::EndsWith("n1 " + kBdf0));
}

TEST_F(Fault, TemperatureAndPowerAreReported) {
  up("--nodes 1 --cards 1");
  EXPECT_EQ(card("n1:0")["celsius"], 47);
  EXPECT_EQ(card("n1:0")["watts"], 23.5);
  sandbox("fault", "n1 0 overheats");
  await("the new reading", [&] { return card("n1:0")["celsius"] == 104; });
}

}  // namespace
}  // namespace davit::test
