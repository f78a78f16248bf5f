#include <random>

#include "tests/guest/guest.h"

namespace davit::test {
namespace {

// DAVIT_VM_ROUNDS sets how often a job moves.
class Move : public Guest {
 protected:
  void up_with_stateless_vadd(const std::string& boards) {
    up(boards);
    ok("davit fw add vadd /srv/firmware/vadd/*.xclbin --stateless");
  }
  void await_file(const std::string& name) const {
    await(name, [&] { return read(name).has_value(); });
  }
  // The cards of the job's next run are all others than it has now.
  void drain_away(int job) {
    const std::string move = "davit node drain n1 --reason move --migrate";
    std::string swap = "true";
    for (const Json& listed : json("davit card list")) {
      const std::string name = fmt::format("n1:{}", listed["index"].get<int>());
      swap += listed["job"] == job ? "; davit card drain --reason move " + name
                                   : "; davit card resume " + name;
    }
    ASSERT_THAT(
        ok(fmt::format("sleep {}; {}", std::uniform_real_distribution(0., 2.)(random_), move)),
        HasSubstr("has been requeued"));
    await("the job to leave", [&] { return job_field(job, "%T") == "PENDING"; });
    ok(swap);
  }
  void start_again(int job) const {
    ok("davit node resume n1");
    await("the job's next run", [&] {
      sh(fmt::format("scontrol update job={} starttime=now", job));
      return job_field(job, "%T") != "PENDING";
    });
  }
  // The script's loop makes the file anew for as long as it runs.
  void await_work() const {
    ok("rm -f alive");
    await("the program", [&] { return read("alive") || ok("squeue -h").empty(); });
  }
  void move_about(int job) {
    const char* rounds = std::getenv("DAVIT_VM_ROUNDS");
    for (int round = 0; round < std::stoi(rounds != nullptr ? rounds : "1") && !HasFailure();
         ++round) {
      drain_away(job);
      start_again(job);
      await_work();
    }
  }
  std::string result_of(int job) const {
    write("finish", "");
    EXPECT_EQ(outcome(job), "COMPLETED");
    return output(job);
  }
  int submit_loop(const std::string& options, const std::string& commands) {
    write("work.sh",
          fmt::format("{}\nuntil [ -e finish ]; do : >alive; sleep 1; done\nwait\n", commands));
    return submit("--open-mode=truncate " + options,
                  "echo $DAVIT_FPGA_BDF >>cards; davit ckpt run -- sh work.sh", kFirstUser);
  }
  void expect_other_cards_each_time() const {
    const Strings runs = split(*read("cards"), "\n");
    EXPECT_GT(runs.size(), 1);
    for (std::size_t run = 1; run < runs.size(); ++run) {
      for (const std::string& card : split(runs[run], ","))
        EXPECT_THAT(runs[run - 1], Not(HasSubstr(card)));
    }
  }

  static constexpr const char* kLoop = "card-loop $DAVIT_FPGA_IMAGE 1";

 private:
  std::mt19937 random_{std::random_device()()};
};

TEST_F(Move, XrtAndOpenClProgramsGoToTheOtherCardWithTheirBuffers) {
  up_with_stateless_vadd("u200,u200");
  const std::string undisturbed =
      run("--fpga-fw=vadd", fmt::format("touch finish; {}; rm finish ready", kLoop), kFirstUser);
  // The last of these starts only after the moves, and names the card by the address that it had.
  const int job = submit_loop("--fpga-fw=vadd", fmt::format(R"({} >xrt &
(opencl-probe $DAVIT_FPGA_IMAGE loop; card-probe sum $DAVIT_FPGA_BDF $DAVIT_FPGA_IMAGE) &)",
                                                            kLoop));
  await_file("ready");
  await_file("ready-cl");
  move_about(job);
  ok("cp -a .davit-run.* kept");
  EXPECT_EQ(result_of(job), "devices 1, sum 7\n7");
  EXPECT_EQ(read("xrt"), undisturbed + "\n");
  expect_other_cards_each_time();

  EXPECT_THAT(run("--fpga-fw=vadd",
                  fmt::format(R"(mkdir blank; mv kept blank/.davit-run.$UID
ckpt-edit blank/.davit-run.$UID/{0} without-buffers
davit ckpt run --prefix blank --job {0} -- sh work.sh)",
                              job),
                  kFirstUser),
              AllOf(HasSubstr("devices 1, sum"), Not(HasSubstr("sum 7\n"))));
  EXPECT_THAT(*read("xrt"), AllOf(HasSubstr("xrt "), Not(HasSubstr(undisturbed))));
}

TEST_F(Move, TwoCardsGoAtOnce) {
  up_with_stateless_vadd("u200,u200,u200,u200");
  const std::string two = "--fpga-fw=vadd:2";
  const std::string undisturbed =
      run(two, fmt::format("touch finish; {}; rm finish ready", kLoop), kFirstUser);
  const int job = submit_loop(two, fmt::format("{} &", kLoop));
  await_file("ready");
  move_about(job);
  EXPECT_EQ(result_of(job), undisturbed);
  EXPECT_EQ(split(undisturbed, "\n").size(), 2);
  expect_other_cards_each_time();
}

TEST_F(Move, AStateMapTakesTheChipAlongAndAKernelThatNeverEndsIsRefused) {
  up_with_stateless_vadd("u200,u200");
  run("--fpga-fw=counter --gres=fpga:2", "davit card selftest");
  const auto count = [](int steps) {
    return fmt::format("card-probe count $DAVIT_FPGA_BDF $DAVIT_FPGA_IMAGE {}", steps);
  };
  const std::string fresh = "--fpga-fw=counter --fpga-fresh";
  const std::string undisturbed = run(fresh, count(500) + "; " + count(100), kFirstUser);
  const int job =
      submit_loop(fresh, fmt::format("{}; : >ready; (until [ -e finish ]; do sleep 1; done; {}) &",
                                     count(500), count(100)));
  await_file("ready");
  move_about(job);
  EXPECT_EQ(result_of(job), undisturbed);
  expect_other_cards_each_time();

  ok("rm finish");
  const int endless =
      submit("--fpga-fw=vadd",
             "davit ckpt run -- card-probe outlast $DAVIT_FPGA_BDF $DAVIT_FPGA_IMAGE", kFirstUser);
  await("its kernel", [&] { return output(endless) == "started"; });
  EXPECT_THAT(refused("davit node drain n1 --reason move --migrate --timeout 1m"),
              HasSubstr("left running: a kernel on its card does not end"));
  ok("davit node resume n1");
  EXPECT_THAT(result_of(endless), HasSubstr("still running"));
}

}  // namespace
}  // namespace davit::test
