#include "sim/fpga/counter.h"
#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

class CardStateOnCluster : public Cluster {
 protected:
  // What the example prints after `steps`, by the model of the design.
  static std::string result_line(int steps) {
    sim::Counter counter;
    std::array<std::uint32_t, sim::kCounterWords> memory{};
    for (int cycle = 0; cycle < 100 * steps; ++cycle) counter.step(memory);
    return fmt::format("result {:x}", counter.sum);
  }

  std::string in_job(int job, const std::string& command) const {
    return fmt::format("srun --jobid={} --overlap {}", job, command);
  }
};

TEST_F(CardStateOnCluster, AJobThatLosesItsNodeGoesOnFromItsCheckpointOnAnotherCard) {
  up("--nodes 2 --cards 1");
  EXPECT_THAT(
      run("--fpga-fw=counter", "mkdir calm; cd calm; srun davit-example-counter 40", kFirstUser),
      AllOf(HasSubstr(result_line(40)), Not(HasSubstr("resumed"))));

  // The first run waits at step 25, so that it cannot finish before the node is lost.
  const int job = submit("--fpga-fw=counter --requeue", R"(
    davit-example-counter 40 > >(while read -r line; do
      echo "$SLURMD_NODENAME $line"
      [ "$line.${SLURM_RESTART_COUNT:-0}" != "step 25.0" ] || kill -STOP $(cat pid)
    done) &
    echo $! >pid; wait $!; sleep 0.2)",
                         kFirstUser);
  await("a checkpoint in the shared folder", [&] {
    return output(job).find("step 25") != std::string::npos &&
           path_exists(work() / "counter.10/step");
  });
  const std::string lost = job_field(job, "%N");
  sandbox("kill", "node:" + lost);
  ok("scontrol update state=down reason=lost nodename=" + lost);
  await("the job to be released", [&] {
    sh(fmt::format("scontrol update job={} starttime=now", job));
    return output(job).find("resumed") != std::string::npos;
  });
  EXPECT_EQ(outcome(job), "COMPLETED");
  const std::string other = lost == "n1" ? "n2" : "n1";
  EXPECT_THAT(output(job), AllOf(testing::ContainsRegex(other + " resumed at [12]0"),
                                 HasSubstr(other + " " + result_line(40))));
  sandbox("start", "node:" + lost);
  await("the node to return", [&] { return node_field(lost, "%t") == "idle"; });
}

TEST_F(CardStateOnCluster, AnOwnerMovesStateBetweenCardsByHand) {
  up("--nodes 1 --cards 2");
  const int job = occupy("--fpga-fw=counter --gres=fpga:2", "davit-example-counter 3", kFirstUser);
  const auto as_owner = [&](const std::string& words) {
    return in_job(job, "davit card " + words);
  };
  EXPECT_THAT(refused(as_owner("snapshot a"), kFirstUser), HasSubstr("choose one with --card"));
  EXPECT_GE(json(as_owner("snapshot --card 0 --json a"), kFirstUser)["stopped_ms"], 1);
  ok(as_owner("snapshot --card 1 b"), kFirstUser);
  EXPECT_NE(sh("cmp a b").status, 0);
  ok(as_owner("restore --card 1 a"), kFirstUser);
  ok(as_owner("snapshot --card 1 b"), kFirstUser);
  ok("cmp a b");

  ok("head -c 5000 a >short");
  EXPECT_THAT(refused(as_owner("restore --card 1 short"), kFirstUser),
              HasSubstr("bytes instead of"));
  EXPECT_THAT(refused(as_owner("restore --card 1 /dev/null"), kFirstUser),
              HasSubstr("regular file"));
  EXPECT_THAT(refused(as_owner("restore --card 2 a"), kFirstUser), HasSubstr("has 2 cards"));
  EXPECT_THAT(refused(as_owner("selftest"), kFirstUser), HasSubstr("only root"));
  const std::string from_outside = fmt::format("davit card snapshot --job {} --card 0 c", job);
  EXPECT_THAT(refused("srun " + from_outside, kSecondUser), HasSubstr("belongs to another user"));
  ok("srun " + from_outside);

  // A failed capture leaves the file of that name as it was.
  sandbox("kill", "fpgas");
  EXPECT_THAT(refused(as_owner("snapshot --card 0 a"), kFirstUser), HasSubstr("XVC server"));
  ok("cmp a b");
  sandbox("start", "fpgas");
  finish(job);
  EXPECT_THAT(refused("srun --fpga-fw=vadd davit card snapshot d"), HasSubstr("has a state map"));
}

TEST_F(CardStateOnCluster, CaptureWaitsForASelfTestOfTheProfile) {
  up("--nodes 1 --cards 1");
  const std::string card = "srun --fpga-fw=counter davit card ";
  edit("sim-profile.toml", "$a invert_flip_flops = false");
  EXPECT_THAT(refused(card + "snapshot a"), HasSubstr("davit card selftest"));
  EXPECT_THAT(sh(card + "selftest").out,
              AllOf(HasSubstr("failed"), HasSubstr("invert_flip_flops")));
  EXPECT_THAT(refused(card + "snapshot a"), HasSubstr("has not passed"));
  edit("sim-profile.toml", "s/= false/= true/");
  EXPECT_EQ(json(card + "selftest --json")[0]["passed"], true);
  ok(card + "snapshot a");
}

}  // namespace
}  // namespace davit::test
