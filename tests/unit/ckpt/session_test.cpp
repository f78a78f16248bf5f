// What the calls promise.

#include "ckpt/engine/scavenge.h"
#include "ckpt/store/inventory.h"
#include "tests/unit/ckpt/fake_job.h"

namespace davit::ckpt::testing {
namespace {

TEST(CheckpointSession, CacheAndPrefixKeepAsManyAsAskedFor) {
  FakeJob job("ab", {{"SCR_CACHE_SIZE", "2"}, {"SCR_FLUSH", "2"}, {"SCR_PREFIX_SIZE", "2"}});
  job.run([](Rank& rank) {
    for (int step = 1; step <= 7; ++step) must(rank.checkpoint(step, true, step == 1));
    must(rank.checkpoint(8, false, true));
    must(rank->close());
  });
  EXPECT_THAT(flushed_names(job), ElementsAre("step.8", "step.7", "step.6", "step.1"));
  EXPECT_FALSE(path_exists(job.prefix() / "step.4"));
  EXPECT_EQ(must(describe_file(job.prefix() / "step.8/rank1.0", "")).mode & 0606, 0600);
  EXPECT_EQ(DatasetFolder::keys_in(job.cache('a')).size(), 2);
  EXPECT_EQ(job.restart(), 7);
}

TEST(CheckpointSession, AnOlderFlushNeverOverwritesANewerOneOfTheSameNames) {
  FakeJob job("ab", {{"SCR_CACHE_SIZE", "3"}, {"SCR_PREFIX_SIZE", "1"}});
  job.same_names = true;
  job.run([](Rank& rank) {
    for (int step = 1; step <= 4; ++step) must(rank.checkpoint(step, true, true));
    must(rank->close());
  });
  EXPECT_EQ(job.restart(), 4);
  EXPECT_THAT(flushed_names(job), ElementsAre("step.4"));
  EXPECT_EQ(must(read_file(job.prefix() / "step.0/rank0.0")), content_of(4, 0, 0, 1000));
}

TEST(CheckpointSession, OutputStaysInTheCacheUntilThePrefixTakesIt) {
  FakeJob job("ab");
  write_file(job.prefix() / kOwnFolder, "in the way");
  job.run([](Rank& rank) {
    must(rank.checkpoint(1, false, true));
    must(rank.checkpoint(2));
    EXPECT_THAT(error_of(rank->close()), HasSubstr("cannot flush step.1"));
  });
  remove_file(job.prefix() / kOwnFolder);
  EXPECT_EQ(job.restart(), 2);
  EXPECT_THAT(flushed_names(job), ElementsAre("step.1"));
}

TEST(CheckpointSession, AnInvalidOrUnwrittenFileDiscardsOnlyThatCheckpoint) {
  FakeJob job("ab");
  job.run([](Rank& rank) {
    must(rank.checkpoint(1));
    must(rank->start_output("step.2", true, false));
    EXPECT_THAT(error_of(rank->complete_output(rank.number() == 0)), HasSubstr("rank 1 could not"));
    must(rank->start_output("step.3", true, false));
    if (rank.number() == 1) must(rank.route("forgotten"));
    EXPECT_THAT(error_of(rank->complete_output(true)), HasSubstr("routed but not written"));
  });
  EXPECT_EQ(job.restart(), 1);
}

TEST(CheckpointSession, AFailedCheckpointMakesRoomForTheNext) {
  FakeJob job("ab", {{"SCR_CACHE_SIZE", "2"}});
  job.checkpoint({1, 2});
  job.settings["SCR_CACHE_SIZE"] = "1";
  job.run([](Rank& rank) {
    must(rank->start_output("step.3", true, false));
    EXPECT_FALSE(rank->complete_output(false));
  });
  EXPECT_EQ(DatasetFolder::keys_in(job.cache('a')).size(), 1);
  EXPECT_EQ(job.restart(), 2);
}

TEST(CheckpointSession, TheRoomOfAReplacedCheckpointIsFreeBeforeTheNextIsWritten) {
  FakeJob job("a");
  job.shape = {{8 * kBlockSize}};
  job.run([&](Rank& rank) {
    for (const int step : {1, 2}) must(rank.checkpoint(step));
    EXPECT_EQ(DatasetFolder::keys_in(job.cache('a')).size(), 1);
    must(rank->start_output("step.3", true, false));
    for (const Path& descriptor : list_folder("/proc/self/fd")) {
      std::error_code ignored;
      EXPECT_THAT(std::filesystem::read_symlink(descriptor, ignored).native(),
                  Not(HasSubstr("step.1/rank0.0")));
    }
  });
}

TEST(CheckpointSession, ARejectedCheckpointIsNeverOfferedAgain) {
  FakeJob job("ab", {{"SCR_FLUSH", "1"}});
  job.checkpoint({1, 2});
  job.run([](Rank& rank) {
    EXPECT_EQ(must(rank->start_restart()), "step.2");
    EXPECT_FALSE(rank->complete_restart(rank.number() == 0));
    EXPECT_EQ(rank.restart(), 1);
  });
  EXPECT_EQ(job.restart(), 1);
}

TEST(CheckpointSession, OneThatKeepsCrashingTheProgramIsPassedOver) {
  FakeJob job("ab", {{"SCR_CACHE_SIZE", "2"}});
  job.checkpoint({1, 2});
  for (int run = 0; run < 4; ++run) EXPECT_EQ(job.restart(), 2);
  for (int run = 0; run < 3; ++run) {
    job.run([](Rank& rank) { EXPECT_EQ(must(rank->start_restart()), "step.2"); });
  }
  EXPECT_EQ(job.restart(), 1);
  EXPECT_THAT(job.said(), HasSubstr("step.2 is passed over"));
  job.settings["SCR_CURRENT"] = "step.2";
  EXPECT_EQ(job.restart(), 2);
}

TEST(CheckpointSession, AnotherRankCountIsToldSoAndHarmsNothing) {
  FakeJob job("abc");
  job.checkpoint({1});
  job.hosts = "ab";
  EXPECT_EQ(job.restart(), 0);
  EXPECT_THAT(job.said(), HasSubstr("step.1 was written by 3 ranks and this run has 2"));
  job.checkpoint({5, 6});
  job.hosts = "abc";
  EXPECT_EQ(job.restart(), 1);
}

void expect_all_flushed_are_whole(const FakeJob& job) {
  const Prefix prefix(job.prefix());
  for (const Found& found : take_inventory({prefix, {}})) {
    EXPECT_EQ(found.state, "flushed");
    EXPECT_THAT(find_damage(prefix, found), ::testing::IsEmpty()) << found.dataset.name;
  }
}

TEST(CheckpointSession, AnotherRankCountNeitherOverwritesNorPrunesWhatIsInThePrefix) {
  for (const std::string way : {"SCR_FLUSH", "SCR_CACHE_BYPASS", "scavenge"}) {
    SCOPED_TRACE(way);
    FakeJob job("aaa", {{way, "1"}, {"SCR_PREFIX_SIZE", "1"}});
    job.same_names = true;
    const auto write = [&](const std::string& hosts, int step) {
      job.hosts = hosts;
      job.checkpoint({step});
      must(scavenge_caches({job.cache('a')}, true, now()));
      expect_all_flushed_are_whole(job);
      EXPECT_EQ(must(read_file(job.prefix() / "step.0/rank0.0")), content_of(step, 0, 0, 1000));
    };
    write("aaa", 1);
    write("aa", 2);
    write("aa", 3);
    EXPECT_THAT(flushed_names(job), ElementsAre("step.3", "step.1"));
    job.hosts = "aaa";
    EXPECT_EQ(job.restart(), 1);
    write("aaa", 4);
    EXPECT_THAT(flushed_names(job), ElementsAre("step.4", "step.3"));
  }
}

TEST(CheckpointSession, OneNameInEveryCheckpointSpoilsNoneOfThem) {
  FakeJob job("a", {{"SCR_FLUSH", "1"}});
  job.run([](Rank& rank) {
    for (const std::string name : {"first", "second", "third"}) {
      must(rank->start_output(name, true, false));
      write_file(must(rank.route(name)), name);
      write_file(must(rank.route("latest")), name);
      must(rank->complete_output(true));
    }
  });
  EXPECT_THAT(flushed_names(job), ElementsAre("third", "second", "first"));
  expect_all_flushed_are_whole(job);
  EXPECT_EQ(must(read_file(job.prefix() / "latest")), "third");
}

TEST(CheckpointSession, CurrentDropAndDelete) {
  FakeJob job("ab", {{"SCR_FLUSH", "1"}});
  job.checkpoint({1, 2, 3, 4});
  job.run([](Rank& rank) {
    must(rank->forget("step.4", false));
    EXPECT_EQ(must(rank->have_restart()), "step.3");
    must(rank->forget("step.1", true));
    must(rank->set_current("step.2"));
  });
  EXPECT_TRUE(path_exists(job.prefix() / "step.4/rank0.0"));
  EXPECT_FALSE(path_exists(job.prefix() / "step.1"));
  EXPECT_EQ(job.restart(), 2);
}

TEST(CheckpointSession, CallsOutOfOrderAndFilesOutsideThePrefixAreMisuse) {
  FakeJob("a").run([](Rank& rank) {
    EXPECT_EQ(error_of(rank->complete_output(true)),
              "SCR_Start_output must be called before SCR_Complete_output");
    EXPECT_EQ(rank->start_restart().error().kind, ErrorKind::conflict);
    must(rank->start_output("x", true, false));
    EXPECT_EQ(rank->close().error().kind, ErrorKind::conflict);
    EXPECT_EQ(rank.route("../elsewhere").error().kind, ErrorKind::conflict);
    EXPECT_THAT(error_of(rank.route(".davit/halt")), HasSubstr("own folder"));
  });
}

TEST(CheckpointSession, RoutingAloneRestartsProgramsForSCR1) {
  FakeJob job("ab");
  job.checkpoint({1});
  job.run([&](Rank& rank) {
    const std::string name = fmt::format("rank{}.0", rank.number());
    EXPECT_EQ(must(read_file(must(rank.route(name)))),
              content_of(1, rank.number(), 0, job.shape[rank.number()][0]));
    EXPECT_EQ(must(rank.route("input")), "input");
    must(rank->have_restart());
    EXPECT_EQ(must(rank.route(name)), name);
  });
}

TEST(CheckpointSession, WithAModeAFinishedRunIsNotRestarted) {
  FakeJob job("ab", {{"SCR_FLUSH", "1"}});
  job.mode.paper = true;
  job.run([](Rank& rank) {
    EXPECT_FALSE(rank.route("input"));
    must(rank.checkpoint(1));
  });
  job.run([](Rank& rank) {
    EXPECT_EQ(rank.restart(), 1);
    must(rank->close());
  });
  EXPECT_EQ(job.restart(), 0);
  job.checkpoint({2});
  EXPECT_EQ(job.restart(), 2);
}

TEST(CheckpointSession, BypassWritesToThePrefixAndStillChecks) {
  FakeJob job("ab", {{"SCR_CACHE_BYPASS", "1"}});
  job.checkpoint({1, 2});
  EXPECT_TRUE(DatasetFolder::keys_in(job.cache('a')).empty());
  EXPECT_EQ(job.restart(), 2);
  flip_bit(job.prefix() / "step.2/rank1.0", 17);
  EXPECT_EQ(job.restart(), 1);
}

TEST(CheckpointSession, BypassGivesANewNameBackButSparesAFileThatIsThere) {
  FakeJob job("ab", {{"SCR_CACHE_BYPASS", "1"}});
  job.same_names = true;
  job.checkpoint({1});
  const Path fresh = job.prefix() / "shared";
  job.run([&](Rank& rank) {
    must(rank->start_output("step.2", true, false));
    write_file(must(rank.route(fmt::format("step.0/rank{}.0", rank.number()))), "half");
    EXPECT_TRUE(test::eventually([&] { return rank.number() == 0 || path_exists(fresh); }));
    EXPECT_EQ(must(rank.route("shared")), fresh);
    write_file(fresh, "");
    EXPECT_FALSE(rank->complete_output(false));
  });
  expect_all_flushed_are_whole(job);
  EXPECT_EQ(job.restart(), 1);
}

TEST(CheckpointSession, AGlobalRestartLetsAnyRankReadAnyFile) {
  FakeJob job("ab", {{"SCR_GLOBAL_RESTART", "1"}});
  job.checkpoint({1});
  job.run([&](Rank& rank) {
    must(rank->start_restart());
    EXPECT_EQ(must(rank.route("step.1/rank0.0")), job.prefix() / "step.1/rank0.0");
  });
}

TEST(CheckpointSession, AHaltAsksForACheckpointBeforeTheExit) {
  FakeJob job("ab");
  job.run([&](Rank& rank) {
    EXPECT_FALSE(must(rank->need_checkpoint()));
    if (rank.number() == 0) must(Prefix(job.prefix()).set_halt(Halt()));
    EXPECT_FALSE(must(rank->should_exit()));
    EXPECT_TRUE(must(rank->need_checkpoint()));
    EXPECT_TRUE(must(rank->should_exit()));
  });
  must(Prefix(job.prefix()).set_halt(Halt{.checkpoints = 2}));
  job.settings["SCR_HALT_EXIT"] = "1";
  job.run([&](Rank& rank) {
    for (const int step : {1, 2}) {
      EXPECT_FALSE(must(rank->should_exit()));
      must(rank.checkpoint(step));
      EXPECT_EQ(rank->must_exit(), step == 2);
    }
  });
  job.run([](Rank& rank) { EXPECT_TRUE(rank->must_exit()); });
}

TEST(CheckpointModes, ContainersAreFewAndAligned) {
  FakeJob job("aabb", {{"SCR_FLUSH", "1"}});
  job.mode = {.paper = true, .containers = true};
  job.shape = {{5, 6}, {}, {kBlockSize + 1}, {9}};
  job.checkpoint({1});
  const Prefix prefix(job.prefix());
  EXPECT_EQ(files_under(prefix.folder(prefix.keys()[0]).path()).size(), 3);
  EXPECT_EQ(list_folder(job.prefix()).size(), 1);
  for (int rank = 0; rank < 4; ++rank) {
    EXPECT_EQ(must(prefix.read_part(prefix.keys()[0], rank)).container_offset % 4096, 0);
  }
  job.hosts = "wxyz";
  EXPECT_EQ(job.restart(), 1);
}

TEST(CheckpointModes, NodesThatShareACacheAreOneDomainWithOneFlusher) {
  FakeJob job("abcd", {{"SCR_FLUSH", "2"}});
  job.mode = {.paper = true, .cache_domains = true};
  job.cache_of = {{'b', 'a'}, {'d', 'c'}};
  job.checkpoint({1, 2, 3});
  job.lose('a');
  EXPECT_EQ(job.restart(), 3);
  job.lose('a');
  job.lose('c');
  EXPECT_EQ(job.restart(), 2);
}

TEST(CheckpointFormat, TheFirstVersionStillLoads) {
  const Path sample = test::source_dir() / "tests/unit/ckpt/formats/1";
  FakeJob job("abc");
  job.checkpoint({9});
  for (const char host : job.hosts) {
    remove_tree(job.cache(host));
    std::filesystem::copy(sample / std::string(1, host), job.cache(host),
                          std::filesystem::copy_options::recursive);
  }
  std::filesystem::copy(sample / "prefix", job.prefix(), std::filesystem::copy_options::recursive);
  const Prefix prefix(job.prefix());
  EXPECT_EQ(must(prefix.halt()).checkpoints, 5);
  EXPECT_EQ(prefix.finished_id(), 1);
  Strings states;
  for (const Found& found : take_inventory({prefix, {job.cache('a')}})) {
    states.push_back(found.state);
    EXPECT_THAT(find_damage(prefix, found), ::testing::IsEmpty());
  }
  EXPECT_THAT(states, ElementsAre("protected", "rejected", "flushed", "finished"));
  job.lose('a');
  job.lose('c');
  EXPECT_EQ(job.restart(), 4);
  job.hosts = "xyz";
  EXPECT_EQ(job.restart(), 2);
}

TEST(CheckpointFormat, ATaskInheritsTheFirstVersionOnlyInAPrefixThatIsNamedForIt) {
  FakeJob job("abc");
  const Path prefix = job.root() / "run_07";
  std::filesystem::copy(test::source_dir() / "tests/unit/ckpt/formats/1/prefix", prefix,
                        std::filesystem::copy_options::recursive);
  job.settings["SCR_PREFIX"] = prefix;
  for (const auto& [task, offer] : {std::pair("8", "none"), {"7", "step.2"}, {"7", "step.2"}}) {
    job.settings["SLURM_ARRAY_TASK_ID"] = task;
    const std::string expected = offer;
    job.run([&](Rank& rank) { EXPECT_EQ(must(rank->have_restart()).value_or("none"), expected); });
  }
}

TEST(CheckpointFormat, ALaterVersionIsRefusedByName) {
  EXPECT_EQ(checksum("123456789"), 0x995dc9bbdf1939fa);
  std::string bytes = std::string(Halt::kTag) + pack(kFormatVersion + 1) + pack(Halt());
  bytes += pack(checksum(bytes));
  EXPECT_THAT(error_of(from_bytes<Halt>(bytes)), HasSubstr("upgrade Davit"));
}

}  // namespace
}  // namespace davit::ckpt::testing
