// Which checkpoint a run gets.
#include "ckpt/engine/scavenge.h"
#include "tests/unit/ckpt/fake_job.h"

namespace davit::ckpt::testing {
namespace {

// With the cache, and without.
class CheckpointRestart : public ::testing::TestWithParam<bool> {
 protected:
  CheckpointRestart() { job_.names_cache = GetParam(); }

  void be_task(const std::string& index) { job_.settings["SLURM_ARRAY_TASK_ID"] = index; }

  FakeJob job_{"ab", {{"SCR_FLUSH", "1"}}};
};

TEST_P(CheckpointRestart, CurrentChoosesTheOfferInAnyOrder) {
  job_.checkpoint({1, 2, 3});
  job_.run([](Rank& rank) {
    must(rank->set_current("step.1"));
    EXPECT_EQ(must(rank->have_restart()), "step.1");
    must(rank->set_current("step.2"));
    must(rank->set_current("unknown"));
    EXPECT_EQ(rank.restart(), 2);
  });
  EXPECT_EQ(job_.restart(), 2);
}

TEST_P(CheckpointRestart, TheCurrentSettingCountsOnceInAJob) {
  job_.checkpoint({1, 2});
  job_.settings.insert({{"SCR_CURRENT", "step.1"}, {"SCR_JOB_ID", "5"}});
  for (int launch = 0; launch < 2; ++launch) EXPECT_EQ(job_.restart(), 1);
  job_.checkpoint({6});
  EXPECT_EQ(job_.restart(), 6);
  job_.settings["SCR_JOB_ID"] = "6";
  EXPECT_EQ(job_.restart(), 1);
}

TEST_P(CheckpointRestart, ARunRestartsFromWhatItHasWrittenAndFallsBack) {
  job_.run([](Rank& rank) {
    EXPECT_EQ(rank.restart(), 0);
    for (const int step : {1, 2}) must(rank.checkpoint(step));
    EXPECT_EQ(rank.restart(), 2);
    EXPECT_EQ(must(rank->start_restart()), "step.2");
    EXPECT_FALSE(rank->complete_restart(false));
    EXPECT_EQ(rank.restart(), 1);
    must(rank.checkpoint(3));
    must(rank->close());
  });
  EXPECT_EQ(job_.restart(), 3);
}

TEST_P(CheckpointRestart, ARankThatReadsAnothersFileGetsItInTheEnd) {
  job_.settings["SCR_FLUSH"] = "0";
  job_.checkpoint({1});
  job_.run([&](Rank& rank) {
    const int peer = 1 - rank.number();
    Result<Path> path;
    do {
      ASSERT_EQ(must(rank->have_restart()), "step.1");
      must(rank->start_restart());
      path = rank.route(fmt::format("step.1/rank{}.0", peer));
    } while (!rank->complete_restart(path.has_value()));
    EXPECT_EQ(must(read_file(*path)), content_of(1, peer, 0, job_.shape[peer][0]));
  });
}

TEST_P(CheckpointRestart, AnotherRankCountFindsTheFilesInThePrefix) {
  job_.settings["SCR_FLUSH"] = "0";
  job_.checkpoint({1});
  job_.hosts = "abb";
  job_.settings.insert({{"SCR_FLUSH_ON_RESTART", "1"}, {"SCR_FETCH", "0"}});
  EXPECT_EQ(job_.restart(), 0);
  EXPECT_EQ(must(read_file(job_.prefix() / "step.1/rank1.0")), content_of(1, 1, 0, 1037));
}

TEST_P(CheckpointRestart, EachTaskOfAnArrayResumesItsOwnWorkUnderTheSameNames) {
  job_.same_names = true;
  job_.settings["SCR_PREFIX_SIZE"] = "1";
  job_.checkpoint({9});
  for (const int task : {1, 2}) {
    be_task(std::to_string(task));
    EXPECT_EQ(job_.restart(), 0);
    EXPECT_THAT(job_.said(), HasSubstr("SCR_ARRAY_TASK=none"));
    job_.checkpoint({task * 10, (task * 10) + 1});
  }
  EXPECT_EQ(must(read_file(job_.prefix() / "step.0/rank0.0")), content_of(21, 0, 0, 1000));
  job_.settings["SLURM_JOB_ID"] = "77";
  for (const auto& [task, step] : {std::pair("1", 11), {"2", 21}, {"", 9}}) {
    be_task(task);
    EXPECT_EQ(job_.restart(), step) << job_.said();
  }
}

TEST_P(CheckpointRestart, ATaskKeepsNoOldCheckpointThatItsProgramHasDeleted) {
  be_task("1");
  job_.checkpoint({1, 2});
  remove_tree(job_.prefix() / "step.1");
  job_.checkpoint({3});
  EXPECT_THAT(flushed_names(Prefix(job_.prefix(), "1")), ElementsAre("step.3", "step.2"));
}

INSTANTIATE_TEST_SUITE_P(With, CheckpointRestart, ::testing::Bool(),
                         [](const auto& each) { return each.param ? "Cache" : "Defaults"; });

TEST(CheckpointRuns, OneThatGivesUpForWantOfAnothersFileUsesUpNoAttempt) {
  FakeJob job("ab", {{"SCR_RESTART_ATTEMPTS", "1"}});
  job.checkpoint({1});
  job.run([](Rank& rank) {
    must(rank->start_restart());
    if (rank.number() == 0) return;
    EXPECT_THAT(error_of(rank.route("step.1/rank0.0")), HasSubstr("SCR_GLOBAL_RESTART=1"));
  });
  EXPECT_EQ(job.restart(), 1);
}

TEST(CheckpointRuns, OneThatBypassesTheCacheTakesOverWhatIsThere) {
  FakeJob job("ab");
  job.checkpoint({1});
  job.settings["SCR_CACHE_BYPASS"] = "1";
  EXPECT_EQ(job.restart(), 1);
  job.checkpoint({2});
  EXPECT_THAT(flushed_names(job), ElementsAre("step.2", "step.1"));
  EXPECT_THAT(DatasetFolder::keys_in(job.cache('b')), IsEmpty());
}

TEST(CheckpointRuns, ATasksCacheIsScavengedForThatTask) {
  FakeJob job("a", {{"SLURM_ARRAY_TASK_ID", "4"}});
  job.checkpoint({1});
  must(scavenge_caches(list_folder(job.cache('a').parent_path()), true, now()));
  EXPECT_THAT(flushed_names(job), IsEmpty());
  EXPECT_EQ(job.restart(), 1);
}

TEST(CheckpointRuns, ASecondOneIsToldOfTheFirstButTasksRunSideBySide) {
  FakeJob job("ab");
  const auto first = must(RunLock::take(Prefix(job.prefix(), "1"), "n7", "42"));
  job.settings["SLURM_ARRAY_TASK_ID"] = "2";
  EXPECT_EQ(job.restart(), 0);
  job.settings["SLURM_ARRAY_TASK_ID"] = "1";
  EXPECT_THAT(error_of(job.try_run([](Rank&) {})),
              ::testing::ContainsRegex("another run is using .*job 42, process [0-9]+ on n7"));
}

TEST(CheckpointRuns, OneThatDiedOnAnotherNodeIsNotInTheWay) {
  FakeJob job("a");
  put_file(job.prefix() / ".davit/running",
           to_bytes(RunLock::Holder{unix_ms(wall_now() - 5s), "n7", "42", "elsewhere", 1}));
  EXPECT_EQ(job.restart(), 0);
}

}  // namespace
}  // namespace davit::ckpt::testing
