// What a job's owner learns of its waiting, its failure and its cards' trouble.

#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

class Why : public Cluster {
 protected:
  std::string why(int job) const { return ok(fmt::format("davit why {}", job), kFirstUser); }
  // Waits until the owner is given this cause, and returns all that they are told.
  std::string await_cause(int job, const std::string& cause) const {
    await(fmt::format("job {} to have the cause {}", job, cause),
          [&] { return json(fmt::format("davit why {}", job), kFirstUser)["cause"] == cause; });
    return why(job);
  }
  int submit_own(const std::string& options, const std::string& script = "true") {
    return submit("--fpga-fw=vadd " + options, script, kFirstUser);
  }
};

TEST_F(Why, NamesWhatAJobWaitsFor) {
  up("--nodes 1 --cards 1");
  const int other = occupy("--fpga-fw=vadd", ":", kSecondUser);
  const int held = submit_own("-H");
  EXPECT_THAT(await_cause(held, "held"), HasSubstr(fmt::format("scontrol release {}", held)));
  EXPECT_THAT(await_cause(submit_own(fmt::format("-d afterok:{}", held)), "dependency"),
              HasSubstr("afterok"));
  await_cause(submit_own("--begin=now+1hour"), "begin_time");
  ok("scontrol update partition=main maxtime=30");
  EXPECT_THAT(await_cause(submit_own("-t 600"), "slurm"), HasSubstr("reason is Partition"));

  const int job = submit_own("-t 5 --array=1-2");
  EXPECT_THAT(await_cause(job, "cards_busy"), HasSubstr("1 sim card"));
  EXPECT_THAT(ok(fmt::format("davit why {}_2", job), kFirstUser), HasSubstr("in use"));
  ok("davit card drain n1:0 --reason 'a new fan'");
  finish(other);
  EXPECT_THAT(await_cause(job, "cards_out_of_service"), HasSubstr("n1:0: drained: a new fan"));
  ok("davit node drain n1 --reason rewiring");
  await("the node's drain", [&] { return testing::Value(why(job), HasSubstr("rewiring")); });
}

TEST_F(Why, NamesAShellChangeAndALoadUnderWay) {
  up("--nodes 1 --cards 1 --load-time 4s");
  const int running = submit_own("", "until [ -e go ]; do sleep .05; done");
  await_cause(running, "programming");
  EXPECT_THAT(await_cause(running, "running"), HasSubstr("vadd@1"));
  const int job = submit("--fpga-fw=fft", "true", kFirstUser);
  await("the change",
        [&] { return testing::Value(await_cause(job, "shell_change"), HasSubstr("on n1")); });
  ok("davit op cancel 1");
  EXPECT_THAT(await_cause(job, "no_shell"), HasSubstr("cancelled"));
  ok("touch go");
  EXPECT_THAT(await_cause(running, "ended"), HasSubstr("no trouble"));
}

TEST_F(Why, NamesWhatAJobFailedOnAlsoOnceSlurmHasForgottenIt) {
  up("--nodes 1 --cards 1 --slurm-conf MinJobAge=2");
  ok("davit sandbox image broken bad.xclbin && davit fw add bad bad.xclbin");
  const int refused_job = submit("--fpga-fw=bad", "true", kFirstUser);
  EXPECT_THAT(await_cause(refused_job, "refused_by_node"), HasSubstr("cannot load bad@1"));
  sandbox("fault", "n1 0 load-fails");
  EXPECT_THAT(await_cause(submit_own("--no-requeue"), "turned_away"), HasSubstr("too few cards"));

  // The surest way to make Slurm forget.
  sandbox("kill", "slurmctld");
  ok("rm -f $BOX/head/job_state*");
  sandbox("start", "slurmctld");
  refused(fmt::format("scontrol show job {}", refused_job));
  EXPECT_THAT(await_cause(refused_job, "refused_by_node"), HasSubstr("cannot load bad@1"));
  refused(fmt::format("davit why {}", refused_job), kSecondUser);
}

TEST_F(Why, KnowsOnlyTheTasksThatAnArrayHas) {
  up("--nodes 1 --cards 1");
  const int array = submit_own("--hold --array=2-8:3");
  EXPECT_EQ(json(fmt::format("davit why {}_5", array), kFirstUser)["cause"], "held");
  for (const char* command : {"why", "events -j"}) {
    EXPECT_THAT(refused(fmt::format("davit {} {}_4", command, array), kFirstUser),
                HasSubstr("no task 4"));
    const auto told_to_another = [&](int task) {
      return sh(fmt::format("davit {} {}_{} 2>&1", command, array, task), kSecondUser).out;
    };
    EXPECT_EQ(told_to_another(4), told_to_another(5));
  }
}

TEST_F(Why, NamesARequeue) {
  up("--nodes 1 --cards 1");
  // As long as on a real cluster, so that the job can be seen to wait.
  edit("slurm.conf", "s/cred_expire=5/cred_expire=120/");
  sandbox("kill", "slurmctld");
  sandbox("start", "slurmctld");
  await("the features",
        [&] { return sh("sbatch --test-only --fpga-fw=vadd --wrap true").status == 0; });
  sandbox("fault", "n1 0 load-fails");
  EXPECT_THAT(await_cause(submit_own(""), "requeued"), HasSubstr("card 0 is faulty"));
}

TEST_F(Why, ShowsNothingOfOthersJobsNorWhatSlurmKeepsPrivate) {
  up("--nodes 1 --cards 1 --slurm-conf PrivateData=jobs,nodes");
  const int other = occupy("--fpga-fw=vadd", ":", kSecondUser);
  const int job = submit_own("");
  ok("davit card drain n1:0 --reason 'secret work'");
  EXPECT_THAT(await_cause(job, "cards"), Not(testing::ContainsRegex("n1|secret")));

  const auto unknown = [&](int id) { return refused(fmt::format("davit why {}", id), kFirstUser); };
  EXPECT_EQ(unknown(other), unknown(777));
  await("the lease's event",
        [&] { return testing::Value(ok("davit events", kSecondUser), HasSubstr("leased")); });
  EXPECT_EQ(json("davit events", kFirstUser), Json::array());
  EXPECT_EQ(json(fmt::format("davit events -j {}", other), kFirstUser), Json::array());
  EXPECT_THAT(ok("davit events", kSecondUser), Not(HasSubstr("secret")));
}

using Trouble = Why;

TEST_F(Trouble, HeatIsToldAndATripFailsTheJobOnlyWhenItsScriptEnds) {
  up("--nodes 1");
  const int job = occupy("--fpga-fw=vadd:2", ":", kFirstUser);
  sandbox("fault", "n1 1 overheats");
  sandbox("fault", "n1 0 trips");
  const auto both = AllOf(HasSubstr(kBdf1 + " of n1 is too hot"),
                          HasSubstr(kBdf0 + " of n1 has tripped its firewall"));
  await("the job's output", [&] { return testing::Value(output(job), both); });
  await("its events", [&] {
    return testing::Value(ok(fmt::format("davit events -j {}", job), kFirstUser), both);
  });
  EXPECT_THAT(await_cause(job, "card_trouble"), AllOf(both, HasSubstr("is running")));
  write(fmt::format("then-{}", job), "echo the rest has run");
  EXPECT_EQ(outcome(job), "FAILED");
  EXPECT_THAT(output(job), HasSubstr("the rest has run"));

  // The next job is not blamed for that trip, and heat alone fails none.
  const int next = occupy("--fpga-fw=vadd", ":", kFirstUser);
  sandbox("fault", "n1 0 overheats");
  await("the heat", [&] { return testing::Value(output(next), HasSubstr("too hot")); });
  EXPECT_THAT(finish(next), Not(HasSubstr("firewall")));
}

TEST_F(Trouble, InAJobsLastMomentIsNoticedOnAnyOfItsNodes) {
  up("--cards 1");
  for (const char* node : {"agent-n1", "agent-n2"}) {
    edit(fmt::format("{}.toml", node), R"(s/^poll_interval.*/poll_interval = "1h"/)");
    reload(node);
  }
  const std::string trip = "echo 4 >/sys/bus/pci/devices/0000:3b:00.0/firewall.m.0/status";
  for (const std::string& script : {trip, "srun -N1 -w n2 sh -c '" + trip + "'"}) {
    const int job = submit_own("-N2", script);
    EXPECT_EQ(outcome(job), "FAILED") << script;
    EXPECT_THAT(output(job), HasSubstr("has tripped its firewall"));
  }
  sh("srun -J interactive --fpga-fw=vadd sh -c '" + trip + "'");
  await_idle();
  EXPECT_EQ(ok("squeue -h -t all -n interactive -o %T"), "FAILED");
}

}  // namespace
}  // namespace davit::test
