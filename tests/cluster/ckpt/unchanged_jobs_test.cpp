// `davit ckpt run` under Slurm, and what a drain does to other jobs.

#include "tests/cluster/ckpt/unchanged.h"

namespace davit::test {
namespace {

class UnchangedJob : public UnchangedProgram {
 protected:
  void await_run(int job, int restarts) const {
    await("the job's next run", [&] {
      return ok(fmt::format("squeue -h -j {} -O restartcnt,state | xargs", job)) ==
             fmt::format("{} RUNNING", restarts);
    });
  }
  static std::string file_of(int job) { return fmt::format("slurm-{}.out", job); }
  // The file may still be the last run's, or be emptied at any moment.
  void await_lines_beyond(int job, int lines) const {
    await("new lines", [&] { return lines_in(file_of(job)) > lines + 5; });
  }
  void expect_a_clean_end(int job) const {
    write("finish", "");
    EXPECT_EQ(outcome(job), "COMPLETED");
    expect_every_line_once(file_of(job));
    await("its folder to go", [&] { return !path_exists(work() / folder_of(job)); });
  }
};

struct Way {
  std::string name;
  std::string script;
  std::string options;
  std::string grace;
};

class UnchangedKinds : public UnchangedJob, public testing::WithParamInterface<Way> {};

TEST_P(UnchangedKinds, GoThroughATimeLimitAndAPreemption) {
  UP_WITH_CRIU(
      "--nodes 1 --cards 0 --slurm-conf PreemptType=preempt/partition_prio --slurm-conf "
      "PreemptMode=REQUEUE");
  ok("scontrol create PartitionName=urgent Nodes=n1 PriorityTier=9 PreemptMode=off; "
     "scontrol update PartitionName=main GraceTime=" +
     GetParam().grace);
  const int job = submit("-t 10 " + GetParam().options, GetParam().script, kFirstUser);
  await_lines_beyond(job, 0);
  ok(fmt::format("scontrol update job={} timelimit=1 && scontrol update job={} endtime=now+24", job,
                 job));
  const auto await_event = [&](const std::string& text) {
    await(text, [&] { return sh("davit events | grep -q '" + text + "'").status == 0; });
  };
  await_event("has checkpointed before its time limit");
  int lines = lines_in(file_of(job));
  await("its old limit",
        [&] { return sh(fmt::format("scontrol update job={} timelimit=10", job)).status == 0; });
  await_run(job, 1);
  await_lines_beyond(job, lines);

  run("-p urgent --exclusive", "true");
  lines = lines_in(file_of(job));
  EXPECT_EQ(json("davit ckpt list", kFirstUser).at(0)["id"], 2);
  await_run(job, 2);
  await_lines_beyond(job, lines);
  expect_a_clean_end(job);
}

INSTANTIATE_TEST_SUITE_P(Of, UnchangedKinds,
                         testing::Values(Way{"ShellScript", "davit ckpt run -- ./count.sh\ntrue",
                                             "--open-mode=truncate", "0"},
                                         Way{"Threads", "davit ckpt run -- ckpt-threads", "", "60"},
                                         Way{"Python", "srun davit ckpt run -- ./count.py",
                                             "--open-mode=truncate", "60"}),
                         [](const auto& one) { return one.param.name; });

TEST_F(UnchangedJob, ADrainMovesItToAnotherNodeAndTheScriptsEarlierStepsAreNotRepeated) {
  UP_WITH_CRIU("--nodes 2 --cards 0");
  const int job = submit("--open-mode=truncate", R"(
davit ckpt run -- sh -c 'echo once >>first; echo [a,b]' >first.out
davit ckpt run -- ./count.sh `hostname`
hostname >>after)",
                         kFirstUser);
  await_lines_beyond(job, 0);
  ASSERT_EQ(job_field(job, "%N"), "n1");
  EXPECT_THAT(ok("davit node drain n1 --reason move --migrate"),
              HasSubstr(fmt::format("job {} has been requeued", job)));
  const Json listed = json("davit ckpt list", kFirstUser).at(0);
  EXPECT_EQ(listed["job"], job);
  EXPECT_EQ(listed["name"], "count.sh");
  EXPECT_THAT(ok("davit ckpt verify", kFirstUser), HasSubstr("good"));
  const int lines = lines_in(file_of(job));
  await_run(job, 1);
  await_lines_beyond(job, lines);
  expect_a_clean_end(job);
  EXPECT_EQ(read("after"), "n2\n");
  EXPECT_EQ(read("first"), "once\n");
  EXPECT_EQ(read("first.out"), "[a,b]\n");
}

TEST_F(UnchangedJob, WhatCannotMoveIsRefusedWithItsCauseAndRunsOn) {
  UP_WITH_CRIU("--nodes 1 --cards 1");
  const auto start = [&](const std::string& options, const std::string& command) {
    const int job = submit(options, "davit ckpt run -- " + command, kFirstUser);
    await_lines_beyond(job, 0);
    return job;
  };
  const std::vector jobs{
      start("--fpga-fw=vadd", "./count.sh"),
      start("",
            "python3 -c 'import socket; s = socket.create_server((\"127.0.0.1\", 0)); "
            "exec(open(\"count.py\").read())'"),
      start("", "./count.sh < <(until [ -e finish ]; do sleep .1; done)")};
  EXPECT_THAT(output(jobs[0]), HasSubstr("firmware vadd@1 may keep state on the chip"));
  EXPECT_THAT(
      refused("davit node drain n1 --reason move --migrate"),
      AllOf(HasSubstr("left running: firmware vadd@1 may keep state on the chip"),
            HasSubstr("has a network connection"), HasSubstr("a standard input that comes from"),
            HasSubstr("3 jobs could not move")));
  for (const int job : jobs) await_more_lines(file_of(job));
  write("finish", "");
  for (const int job : jobs) EXPECT_EQ(outcome(job), "COMPLETED");
}

TEST_F(UnchangedJob, StatelessFirmwareLetsItsJobsMove) {
  UP_WITH_CRIU("--nodes 1 --cards 1");
  ok("davit fw add vadd $BOX/firmware/vadd.xclbin --stateless");
  EXPECT_EQ(json("davit fw show vadd").at(0)["stateless"], true);
  ok("davit fw add vadd $BOX/firmware/vadd.xclbin");
  const int job =
      submit("--fpga-fw=vadd", "davit ckpt run --every 100ms -- ./count.sh", kFirstUser);
  await_checkpoint(1);
  expect_a_clean_end(job);
  ok("davit fw add vadd $BOX/firmware/vadd.xclbin --stateful");
  EXPECT_EQ(json("davit fw show vadd").at(0)["stateless"], false);
}

TEST_F(UnchangedJob, TheDoctorAndTheCommandTellAtOnceIfCriuDoesNotWork) {
  UP_WITH_CRIU("--nodes 1 --cards 0");
  const std::string doctor =
      "davit sandbox exec $BOX n1 -- env PATH=$PWD:$PATH davit doctor --timeout 1m";
  EXPECT_THAT(sh(doctor).out, HasSubstr("CRIU has saved and restored a user's process"));
  write("criu", "#!/bin/sh\necho the kernel is too new >&2; exit 1");
  EXPECT_THAT(refused("PATH=$PWD:$PATH davit ckpt run -- touch ran", kFirstUser),
              HasSubstr("checkpoints do not work on this node: CRIU: the kernel is too new"));
  EXPECT_FALSE(read("ran"));
  EXPECT_THAT(sh(doctor).out, testing::ContainsRegex("warning +criu .*the kernel is too new"));
}

TEST_F(UnchangedJob, ADrainSendsOtherJobsTheirSignalAndRequeuesThemIfAsked) {
  up("--nodes 1 --cards 0");
  const int given = occupy("-t 30 --signal=B:USR1@10", "trap 'echo saved; exit' USR1");
  const int written =
      occupy("-t 30", "#SBATCH --signal B:SIGUSR2 # USR1\ntrap 'echo saved; exit' USR2");
  const int plain = occupy("-t 30", "trap 'echo heard' HUP");
  EXPECT_THAT(refused("davit node drain n1 --reason fan --migrate --signal NONE"),
              HasSubstr("is no signal"));
  EXPECT_THAT(refused("davit node drain n1 --reason fan --migrate"),
              AllOf(HasSubstr(fmt::format("job {} was sent SIGUSR1, and has ended", given)),
                    HasSubstr(fmt::format("job {} was sent SIGUSR2, and has ended", written)),
                    HasSubstr(fmt::format("job {} is left running", plain)),
                    HasSubstr("n1 will be empty by " + job_field(plain, "%e"))));
  EXPECT_EQ(output(given) + output(written), "savedsaved");

  EXPECT_THAT(ok("davit node drain n1 --reason fan --migrate --signal B:HUP --requeue-after 6s "
                 "--timeout 1s"),
              HasSubstr(fmt::format("job {} was sent SIGHUP, and will be requeued at", plain)));
  sandbox("kill", "agent:n1");
  sandbox("start", "agent:n1");
  await("the requeue", [&] { return job_field(plain, "%T") == "PENDING"; });
  EXPECT_THAT(output(plain), HasSubstr("heard"));
}

}  // namespace
}  // namespace davit::test
