// Loops as Slurm jobs, watched by their nodes' agents.
#include <thread>

#include "tests/cluster/cluster.h"
#include "tests/cluster/rtc/telescope.h"

namespace davit::test {
namespace {

class RtcJob : public Cluster {
 protected:
  RtcJob() { enter_own_network(); }

  void TearDown() override {
    if (HasFailure()) fmt::print("{}", sh("cat rtc-*.out").out);
    Cluster::TearDown();
  }

  int start(const std::string& options) {
    // The sandbox's nodes share /tmp, where PMIx would make the same folder for each.
    const std::string mpi =
        "SLURM_PMIX_TMPDIR=/dev/shm OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_btl_tcp_if_include=lo ";
    const int job =
        Json::parse(ok(mpi + "davit rtc start loop --json " + options, kFirstUser))["job"];
    await_status();
    return job;
  }
  void await_status() const {
    await("the loop to answer",
          [&] { return sh("davit rtc status loop", kFirstUser).status == 0; });
  }
  Json steer(const std::string& command) const { return json("davit rtc " + command, kFirstUser); }
  void await_event(const std::string& text) const {
    await(text, [&] { return events().find(text) != std::string::npos; });
  }
};

TEST_F(RtcJob, ItsOwnerSteersALoopFromAnotherHostAndItRestartsOpen) {
  up("--cards 0");
  Telescope telescope(work() / "loop", 1, {.udp = true});
  const int job = start("-- --nodelist=n2");
  telescope.await_loop();
  EXPECT_EQ(steer("set loop --state closed")["node"], "n2");
  telescope.observe(10);
  EXPECT_TRUE(telescope.closed());
  EXPECT_EQ(steer("status")[0]["job"], job);
  EXPECT_EQ(steer("load --reconstructor loop/R.fits")["matrices"], 2);
  EXPECT_THAT(refused("davit rtc load --reconstructor loop/wrong.fits", kFirstUser),
              HasSubstr("wrong sign"));

  EXPECT_THAT(refused(fmt::format("davit rtc stop {}", job), kSecondUser),
              HasSubstr("belongs to daemon"));
  EXPECT_THAT(refused("davit rtc stop loop", kSecondUser), HasSubstr("no running loop"));
  EXPECT_EQ(json("davit rtc status")[0]["state"], "closed");

  sandbox("kill", "agent:n2");
  telescope.observe(10);
  sandbox("start", "agent:n2");
  await_status();
  EXPECT_EQ(steer("status loop")["state"], "closed");

  ok(fmt::format("scontrol requeue {}", job));
  telescope.await_safe();
  await_event("the loop loop has ended");
  // Slurm refuses a launch in the second in which it revoked the last run's credential.
  std::this_thread::sleep_for(2s);
  await("the job to run again", [&] {
    sh(fmt::format("scontrol update job={} starttime=now", job));
    return sh("davit rtc status loop", kFirstUser).status == 0;
  });
  telescope.await_loop();
  EXPECT_EQ(steer("status loop")["state"], "open");
  EXPECT_EQ(steer("stop")["state"], "stopped");
  EXPECT_EQ(outcome(job), "COMPLETED");
}

TEST_F(RtcJob, ALostRankOnAnotherNodeOpensTheLoopAndBecomesAnEvent) {
  up("--cards 0");
  Telescope telescope(work() / "loop", 2, {true, "rank_timeout = '4s'\n"});
  write("prolog", "#!/bin/sh\necho $SLURM_TASK_PID >$SLURM_PROCID.pid\n");
  ok("chmod 755 prolog");
  const int job = start("--ranks 2 -- --nodes=2 --export=ALL,SLURM_TASK_PROLOG=$PWD/prolog");
  telescope.await_loop();
  EXPECT_EQ(steer("set --state closed")["ranks"], 2);
  telescope.observe(10);
  ASSERT_TRUE(telescope.closed());
  ok("kill -9 $(cat 1.pid)");
  telescope.await_safe();
  // Open MPI 5 aborts the leader when a TCP peer hangs up.
  await_event(ok("ompi_info --version").starts_with("Open MPI v4") ? "rank 1 is lost"
                                                                   : "does not answer");
  EXPECT_EQ(outcome(job), "FAILED");
}

TEST_F(RtcJob, TheJobMakesTheMirrorSafeWhenItsLoopIsKilledOutright) {
  up("--nodes 1 --cards 0");
  Telescope telescope(work() / "loop", 1, {.udp = true});
  const int job = start("");
  telescope.await_loop();
  steer("set --state closed");
  telescope.observe(10);
  ASSERT_TRUE(telescope.closed());
  ok(fmt::format("scancel --signal=KILL {}.0", job));
  telescope.await_safe();
  EXPECT_EQ(outcome(job), "FAILED");
}

}  // namespace
}  // namespace davit::test
