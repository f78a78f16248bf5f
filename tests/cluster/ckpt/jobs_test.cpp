// The example solver under Slurm, with agents.
#include <sys/wait.h>
#include <unistd.h>

#include "common/ipc/agent_calls.h"
#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

class CheckpointJobs : public Cluster {
 protected:
  // Nothing is flushed unless Davit has a reason of its own.
  static std::string solve(const std::string& prefix, int milliseconds_a_step, int steps = 150,
                           const std::string& wrapper = "") {
    return fmt::format(
        "export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo "
        "OMPI_MCA_mpi_yield_when_idle=1 SCR_FLUSH=0 SCR_DEBUG=1 SCR_PREFIX={} "
        "SCR_COPY_TYPE=XOR\n"
        "srun --mpi=pmix {} davit-example-heat {} 40000 {}",
        prefix, wrapper, steps, milliseconds_a_step);
  }
  // Only the first run is slow, so that it is there to be disturbed.
  static std::string solve_slowly_at_first() {
    return fmt::format("if [ -z $SLURM_RESTART_COUNT ]; then {}; else {}; fi; echo the end",
                       solve("disturbed", 200), solve("disturbed", 0));
  }

  std::string undisturbed_result(const std::string& options) {
    const std::string text = run(options, solve("undisturbed", 0), kFirstUser);
    EXPECT_THAT(text, HasSubstr("workers protect and flush in the background"));
    return text.substr(text.find("result"), 23);
  }

  void await_output(int job, const std::string& text) const {
    await(text, [&] { return output(job).find(text) != std::string::npos; });
  }

  std::string cached_on(const std::string& node,
                        const std::string& stores = "/dev/shm $BOX/run/davit/cache") const {
    return ok(fmt::format("davit sandbox exec $BOX {} -- find {} -path '*/davit-ckpt.*/*' -user {}",
                          node, stores, kFirstUser));
  }
};

TEST_F(CheckpointJobs, TheSolverLosesANodeAndEndsWithTheSameResult) {
  up("--nodes 4 --cards 0");
  const std::string result = undisturbed_result("-N 3 -n 4");
  const int job = submit("-N 3 -n 4 -x n4", solve_slowly_at_first(), kFirstUser);
  await_output(job, "heat.10 was protected");
  sandbox("kill", "node:n2");
  ok("scontrol update nodename=n2 state=down reason='by hand'");
  ok(fmt::format("scontrol update job={} excnodelist=", job));

  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_THAT(output(job), AllOf(testing::ContainsRegex("resumed at [1-9]0"), HasSubstr(result)));
  await("the caches to be cleaned",
        [&] { return (cached_on("n1") + cached_on("n3") + cached_on("n4")).empty(); });
  EXPECT_THAT(ok("davit ckpt verify disturbed", kFirstUser), HasSubstr("heat.150"));
  EXPECT_EQ(ok("find disturbed ! -user " + kFirstUser), "");
}

TEST_F(CheckpointJobs, ADrainMovesTheJobsThatCanMoveAndListsTheOthers) {
  up("--nodes 3 --cards 0");
  const std::string result = undisturbed_result("-N 2");
  const int job = submit(
      "-N 2 -x n3", "export SCR_CHECKPOINT_INTERVAL=0\n" + solve_slowly_at_first(), kFirstUser);
  const int plain = occupy("-w n2");
  const int pinned = occupy("-w n2 --no-requeue");
  await_output(job, "in the background");
  EXPECT_THAT(refused("davit node drain n2 --reason x --migrate", kFirstUser),
              HasSubstr("administrator"));

  const Finished drained = sh("davit node drain n2 --migrate --reason repair");
  EXPECT_EQ(drained.status, 1);
  EXPECT_THAT(drained.out,
              AllOf(HasSubstr(fmt::format("job {} has been requeued", job)),
                    HasSubstr(fmt::format("job {} is left running: it does not use", plain)),
                    HasSubstr(fmt::format("job {} is left running: it may not be", pinned))));
  EXPECT_THAT(ok(fmt::format("davit events --by admin -j {}", job)), HasSubstr("and move"));
  await("the job to be pending", [&] { return job_field(job, "%T") == "PENDING"; });
  ok(fmt::format("scontrol update job={} excnodelist=", job));
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_THAT(output(job), AllOf(HasSubstr("resumed at"), HasSubstr(result)));
  EXPECT_EQ(output(job).find("the end"), output(job).rfind("the end"));
  EXPECT_EQ(job_field(job, "%N"), "n[1,3]");
  finish(plain);
  finish(pinned);
}

TEST_F(CheckpointJobs, AJobThatMissesTheDeadlineStaysAndTheTimeLimitStopsIt) {
  up("--nodes 1 --cards 0");
  const int deaf = submit("", "export SCR_CACHE_BYPASS=1\n" + solve("deaf", 600'000));
  await_output(deaf, "straight to the prefix");
  EXPECT_THAT(refused("davit node drain n1 --reason x --migrate --timeout 1s"),
              HasSubstr("did not checkpoint in time"));
  EXPECT_EQ(job_field(deaf, "%T"), "RUNNING");
  ok("davit node resume n1");

  EXPECT_THAT(run("--time 10", "export SCR_HALT_SECONDS=597\n" + solve("timed", 50, 100'000)),
              testing::ContainsRegex("checkpoint at [0-9]+\n(.*\n)*stopped at"));
}

TEST_F(CheckpointJobs, AJobWhoseCacheIsPrivateCheckpointsInThePrefix) {
  up("--nodes 1 --cards 0");
  // PMIx 5 would look for its own files there.
  const std::string own_shm =
      R"(env PMIX_MCA_gds=hash unshare -m sh -c 'mount -t tmpfs own /dev/shm && exec "$@"' -)";
  EXPECT_THAT(run("", "export SCR_CACHE_BASE=/dev/shm\n" + solve("hidden", 0, 10, own_shm)),
              HasSubstr("datasets go to the prefix"));
  EXPECT_THAT(run("", solve("hidden", 0, 20, own_shm)),
              AllOf(HasSubstr("resumed at 10"), HasSubstr("in the background")));
  EXPECT_THAT(run("", solve("hidden", 0, 21)), HasSubstr("resumed at 20"));
}

TEST_F(CheckpointJobs, TheAgentsStoreIsUsedUnlessAnotherIsNamedOrHasTheJobsData) {
  up("--nodes 1 --cards 0");
  const int offered = occupy("", solve("offered", 0, 10) + "\ndavit ckpt list offered", kFirstUser);
  EXPECT_THAT(cached_on("n1", "$BOX/run/davit/cache"), HasSubstr("rod.0"));
  EXPECT_EQ(cached_on("n1", "/dev/shm"), "");
  EXPECT_THAT(output(offered), HasSubstr("written"));
  finish(offered);
  await("the cache to be cleaned", [&] { return cached_on("n1").empty(); });

  const int named = occupy(
      "", solve("named", 0, 10, "env SCR_CACHE_BASE=/dev/shm") + "\n" + solve("named", 0, 20),
      kFirstUser);
  EXPECT_THAT(output(named), HasSubstr("resumed at 10"));
  EXPECT_EQ(cached_on("n1", "$BOX/run/davit/cache"), "");
  finish(named);
}

TEST_F(CheckpointJobs, OneUserCannotReachAnothersCheckpointsEvenAfterTheAgentRestarts) {
  up("--nodes 1 --cards 0");
  const int victim = occupy("", "umask 077\n" + solve("mine", 0, 10), kFirstUser);
  const std::string before = cached_on("n1");
  const std::string cache = before.substr(0, before.find('\n'));
  ASSERT_THAT(before, HasSubstr("rod.0"));

  // The other user names the first one's job, and then that job's cache for a job of their own.
  const std::string posing = fmt::format("env SLURM_JOB_ID={}", victim);
  EXPECT_THAT(run("", solve("theirs", 0, 1, posing), kSecondUser),
              HasSubstr("is not a job of yours"));
  const int own = occupy("", ":", kSecondUser);
  // No program of the product asks for a cache that is not its own, so this one does.
  const uid_t second = std::stoi(ok("id -u " + kSecondUser));
  const pid_t child = ::fork();
  if (child == 0) {
    const local::StartWorkerRequest request{static_cast<JobId>(own), {cache}, 0};
    ::_exit(::setuid(second) == 0 &&
                    call_agent(RunDir(box() / "n1/run"), local::kStartWorker, request, now() + 1min)
                ? 0
                : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  ASSERT_EQ(status, 0);
  finish(own);
  await("that job's scavenge", [&] {
    return ok(fmt::format("find $BOX/n1/state -path '*/ckpt/{}.0.json'", own)).empty();
  });
  EXPECT_EQ(cached_on("n1"), before);
  EXPECT_FALSE(path_exists(work() / "mine/heat.10"));

  sandbox("kill", "agent:n1");
  finish(victim);
  sandbox("start", "agent:n1");
  await("the scavenge", [&] { return cached_on("n1").empty(); });
  ok("davit ckpt verify mine", kFirstUser);
  refused("cat mine/heat.10/rod.0", kSecondUser);
}

TEST_F(CheckpointJobs, WhatAJobWritesWhileTheAgentIsDownIsScavengedOnceTheJobIsOver) {
  up("--nodes 1 --cards 0");
  sandbox("kill", "agent:n1");
  EXPECT_THAT(run("", solve("early", 0, 10), kFirstUser), HasSubstr("do without workers"));
  const int late = occupy("", solve("late", 0, 10), kFirstUser);
  sandbox("start", "agent:n1");
  await("the first scavenge", [&] { return path_exists(work() / "early/heat.10/rod.0"); });
  EXPECT_FALSE(path_exists(work() / "late/heat.10"));

  finish(late);
  await("the second scavenge",
        [&] { return cached_on("n1").empty() && list_folder(box() / "n1/run/ckpt").empty(); });
  ok("davit ckpt verify early && davit ckpt verify late", kFirstUser);
  EXPECT_EQ(ok("find early late ! -user " + kFirstUser), "");
}

}  // namespace
}  // namespace davit::test
