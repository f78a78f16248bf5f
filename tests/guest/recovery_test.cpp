#include "tests/guest/guest.h"

namespace davit::test {
namespace {

class Recovery : public Guest {
 protected:
  std::string probe(const std::string& action) {
    return outcome(submit("--fpga-fw=vadd",
                          "card-probe " + action + " $DAVIT_FPGA_BDF $DAVIT_FPGA_IMAGE",
                          kFirstUser));
  }
  // srun cannot be requeued, so this fails if the job is turned away even once.
  void expect_the_next_job_to_run() const {
    EXPECT_THAT(ok("srun --fpga-fw=vadd " + kVadd, kFirstUser), kSumsAreRight);
  }
};

TEST_F(Recovery, TheNextJobRunsAfterAHungKernelFiveTripsAndAJobsOwnReset) {
  up("u200");
  EXPECT_EQ(probe("hang"), "COMPLETED");
  expect_the_next_job_to_run();
  EXPECT_THAT(events(), HasSubstr("reset it, since a kernel has hung"));

  for (int trip = 0; trip < 5; ++trip) EXPECT_EQ(probe("stray"), "FAILED");
  EXPECT_EQ(card_log(0, "trip").size(), 5);
  expect_the_next_job_to_run();

  EXPECT_THAT(
      run("--fpga-fw=vadd", "xrt-smi reset --force --device $DAVIT_FPGA_BDF; " + kVadd, kFirstUser),
      kSumsAreRight);
  expect_the_next_job_to_run();
}

TEST_F(Recovery, ATwoStageCardReturnsFromTripsThatTheDriverSeesFirst) {
  up("u250");
  // The driver resets the card under the job, and kills the program that has it open.
  const int job =
      submit("--fpga-fw=vadd", "card-probe hold $DAVIT_FPGA_BDF $DAVIT_FPGA_IMAGE", kFirstUser);
  await("the job's kernel", [&] { return output(job) == "7"; });
  set_card_file(0, "fault", "trips");
  EXPECT_EQ(outcome(job), "FAILED");
  EXPECT_THAT(output(job), HasSubstr("has tripped its firewall"));
  expect_the_next_job_to_run();

  probe("stray");
  expect_the_next_job_to_run();
  // A job that ends while the reset that it asked for has not even begun.
  run("--fpga-fw=vadd", "timeout 1 card-probe reset $DAVIT_FPGA_BDF || true", kFirstUser);
  expect_the_next_job_to_run();
}

TEST_F(Recovery, ALoadThatTheDriverWouldSkipOrThatFailsIsNotBelieved) {
  expects_a_faulty_card = true;
  up("u200");
  run("--fpga-fw=vadd", "true", kFirstUser);
  ok("davit-alveo image u200 wide.xclbin --banks 1111; davit fw add wide wide.xclbin");
  run("--fpga-fw=wide", "true", kFirstUser);
  const std::size_t loads = card_log(0, "load").size();
  ok("card-probe hold " + bdf(0) + " wide.xclbin >held 2>&1 & echo $! >holder");
  await("root's program", [&] { return read("held") == "7\n"; });
  EXPECT_THAT(refused("srun --fpga-fw=wide true", kSecondUser),
              HasSubstr("held open by process " + ok("cat holder")));
  EXPECT_EQ(card_log(0, "load").size(), loads);
  EXPECT_THAT(card_log(0, "reset"), testing::IsEmpty());
  ok("kill $(cat holder)");
  await("the card", [&] { return node_field("n1", "%G") == "fpga:u200:1"; });
  EXPECT_THAT(run("--fpga-fw=wide", kVadd, kSecondUser), kSumsAreRight);

  set_card_file(0, "fault", "load-fails");
  EXPECT_THAT(refused("srun --fpga-fw=vadd true"), HasSubstr("a known-good image does not load"));
  set_card_file(0, "fault", "");
  ok("davit card reset n1:0");
  EXPECT_EQ(card("n1:0")["celsius"], 47);
  set_card_file(0, "fault", "overheats");
  await("the heat", [&] { return card("n1:0")["reason"] == "the card has reached 95 C"; });
}

}  // namespace
}  // namespace davit::test
