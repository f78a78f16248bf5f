// Which cards a job's steps and ranks see and can open.

#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

// XRT 2.13 numbers from the highest address down.
const std::string kBothCards = kBdf1 + "," + kBdf0;

// What the variable says, what XRT finds, and the files that can be opened.
constexpr const char* kLook = R"(#!/bin/bash
echo ${DAVIT_FPGA_BDF-none} $(card-probe devices 2>/dev/null) \
  $(for file in /dev/dri/*; do test -r $file && echo ${file##*D}; done))";

std::string sees_only(const std::string& card) {
  return fmt::format("{0} {0} {1}", card, card == kBdf0 ? 128 : 129);
}

class Steps : public Cluster {
 protected:
  void start(const std::string& options) {
    up(options);
    write("look", kLook);
  }
};

TEST_F(Steps, UnchangedProgramsFindTheirJobsCardAsDeviceZero) {
  start("--nodes 1");
  const std::string programs = "./look; card-probe sum 0 $DAVIT_FPGA_IMAGE";
  const int first = occupy("--fpga-fw=vadd", programs, kFirstUser);
  EXPECT_EQ(run("--fpga-fw=vadd", programs + "; srun opencl-probe $DAVIT_FPGA_IMAGE", kSecondUser),
            sees_only(kBdf1) + "\n7\ndevices 1, sum 7");
  EXPECT_EQ(finish(first), sees_only(kBdf0) + "\n7");
  EXPECT_EQ(run("--gres=fpga:2", "./look"), kBothCards + " " + kBothCards + " 128 129");
  EXPECT_EQ(run("--gres=gpu:1", "./look; ls /sys/bus/pci/drivers/xocl; test -r /dev/gpu0"),
            "none none\nmodule");
  await_idle();
  EXPECT_EQ(ok("find $BOX/n1/run/tasks $BOX/n1/run/steps -mindepth 1"), "");
}

TEST_F(Steps, WhatAKilledStepOfAnEarlierRunLeftDoesNotShow) {
  start("--nodes 1");
  const int job = submit("-H --fpga-fw=vadd", "srun ./look");
  ok(
      fmt::format("view=$BOX/n1/run/tasks/{0}.0/0; mkdir -p $view; ln -s ../../devices/{1} "
                  "$view/{1}; scontrol release {0}",
                  job, kBdf1));
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_EQ(output(job), sees_only(kBdf0));
}

TEST_F(Steps, SharedMountsStillPassBothWaysAndTheNodeKeepsItsOwnView) {
  start("--nodes 1");
  const std::string on_node = "davit sandbox exec $BOX n1 -- sh -c ";
  ok(on_node +
     "'mkdir site; mount -t tmpfs site site; mount --make-shared site; mkdir site/in site/out'");
  const int job = occupy("--fpga-fw=vadd", "mount -t tmpfs job site/out; touch site/out/from-job");
  EXPECT_EQ(
      ok(on_node + "'mount -t tmpfs node site/in; touch site/in/from-node; ls site/out "
                   "/sys/bus/pci/drivers/xocl | xargs'"),
      fmt::format("/sys/bus/pci/drivers/xocl: {} {} module site/out: from-job", kBdf0, kBdf1));
  EXPECT_EQ(finish(job, "ls site/in"), "from-node");
}

TEST_F(Steps, ThoseThatRunAtOnceGetDifferentCards) {
  start("--nodes 1");
  write("meet", "#!/bin/bash\n./look >at-$1; until [ -s at-a -a -s at-b ]; do sleep .05; done");
  EXPECT_EQ(run("--fpga-fw=vadd:2 --gres=fpga:2,gpu:1 -n2", R"(
    for name in a b; do srun -n1 --exact --gres=fpga:1 ./meet $name & done; wait; sort at-?
    srun -n1 --gres=none ./look; srun -n1 --gres=gpu:1 ./look; srun -n1 --gres=fpga:sim:1 ./look)",
                kFirstUser),
            join({sees_only(kBdf0), sees_only(kBdf1), "none none",
                  kBothCards + " " + kBothCards + " 128 129", sees_only(kBdf1)},
                 "\n"));
}

TEST_F(Steps, AListOfFirmwareFollowsTheDevicesNumbers) {
  start("--nodes 1 --cards 3");
  const std::string sums = R"(echo $DAVIT_FPGA_FW; IFS=, read -ra images <<<$DAVIT_FPGA_IMAGE
    card-probe sum 2 ${images[2]}; srun -n3 --fpgas-per-task=1 sh -c 'echo $SLURM_PROCID $DAVIT_FPGA_FW' | sort | xargs
    srun -n1 --fpga-fw=vadd sh -c 'echo $DAVIT_FPGA_BDF; card-probe sum 0 $DAVIT_FPGA_IMAGE')";
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(run("-n3 --fpga-fw=matmul:2,vadd", sums),
              "matmul,matmul,vadd\n7\n0 matmul 1 matmul 2 vadd\n" + kBdf0 + "\n7");
    EXPECT_EQ(total_loads(), 3);
  }
  EXPECT_THAT(refused("sbatch --fpga-fw=vadd,fft --wrap true"),
              HasSubstr("no one shell runs all of"));

  sandbox("fault", "n1 2 load-fails");
  EXPECT_EQ(run("--fpga-fw=vadd,matmul", "echo $DAVIT_FPGA_FW $DAVIT_FPGA_BDF", kFirstUser),
            "vadd,matmul " + kBothCards);
}

TEST_F(Steps, AFreshJobFindsNothingOfItsUsersLast) {
  start("--nodes 1 --cards 1");
  for (const char* cards : {"--fpga-fw=vadd", "--gres=fpga:1"}) {
    run(cards, "card-probe write 0 mine", kFirstUser);
    EXPECT_EQ(run(cards, "card-probe read 0", kFirstUser), "[mine][mine]");
    const std::size_t loads = card_log("n1", 0).size();
    EXPECT_EQ(run(cards + std::string(" --fpga-fresh"), "srun card-probe read 0", kFirstUser),
              "[][]");
    EXPECT_EQ(card_log("n1", 0).size(), loads + 1);
  }
  EXPECT_THAT(refused("salloc --fpga-fw=vadd srun --fpga-fresh true"),
              HasSubstr("for a whole job"));
}

class Ranks : public Steps, public testing::WithParamInterface<int> {
 protected:
  void SetUp() override {
    if (!has_cgroups(GetParam())) GTEST_SKIP() << "this host has no cgroup v" << GetParam();
    start(fmt::format("--cgroup {}", GetParam()));
  }
};
INSTANTIATE_TEST_SUITE_P(Cgroup, Ranks, testing::Values(1, 2), testing::PrintToStringParamName());

TEST_P(Ranks, FourOnTwoNodesEachHaveACardOfTheirOwnAsDeviceZero) {
  write("rank", "#!/bin/bash\necho $(hostname) $(./look) $(card-probe sum 0 $DAVIT_FPGA_IMAGE)");
  const std::string expected =
      fmt::format("n1 {0} 7\nn1 {1} 7\nn2 {0} 7\nn2 {1} 7", sees_only(kBdf0), sees_only(kBdf1));
  EXPECT_EQ(
      ok("srun --mpi=pmix -N2 -n4 --fpgas-per-task=1 --fpga-fw=vadd ./rank | sort", kFirstUser),
      expected);
  EXPECT_EQ(run("-n4 --fpgas-per-task=1 --fpga-fw=vadd", "srun ./rank | sort"), expected);
  EXPECT_THAT(refused("salloc -N1 -n3 --gres=fpga:2 srun --fpgas-per-task=1 true"),
              HasSubstr("3 tasks on this node need 3 cards, but it has 2"));
}

TEST_P(Ranks, ACardsNewDeviceNumberOpensToItsRankAlone) {
  write("rank", R"(#!/bin/bash
    touch started-$SLURM_PROCID; until [ -e go ]; do sleep .05; done
    echo $DAVIT_FPGA_BDF $(test -r /dev/dri/renderD140 && echo yes || echo no))");
  const int job = submit("-w n1 -N1 -n2 --fpgas-per-task=1", "srun ./rank | sort", kFirstUser);
  await("the ranks", [&] { return read("started-0") && read("started-1"); });
  ok("cd $BOX/n1/card0/attributes/drm; davit sandbox exec $BOX n1 -- sh -c 'mknod -m 600 "
     "/dev/dri/renderD140 c 63 7 && mv renderD128 renderD140 && rm /dev/dri/renderD128'");
  await("the agent to notice", [&] {
    return sh("davit sandbox exec $BOX n1 -- getfacl /dev/dri/renderD140 | grep daemon").status ==
           0;
  });
  ok("touch go");
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_EQ(output(job), kBdf0 + " yes\n" + kBdf1 + " no");
}

}  // namespace
}  // namespace davit::test
