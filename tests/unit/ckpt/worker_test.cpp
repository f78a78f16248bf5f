// Real workers on loopback, as threads, and scavengers.
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <future>

#include <fcntl.h>
#include <sys/stat.h>
#include "agent/ckpt/job_runs.h"
#include "ckpt/engine/scavenge.h"
#include "ckpt/store/pending_scavenge.h"
#include "ckpt/worker/mesh.h"
#include "ckpt/worker/scavenge_note.h"
#include "ckpt/worker/serve.h"
#include "tests/unit/ckpt/fake_job.h"

namespace davit::ckpt::testing {
namespace {

class FakeAgent : public NodeAgent {
 public:
  std::optional<Path> store() override { return std::nullopt; }
  Result<Fd> start_worker(const Strings&) override {
    std::array<int, 2> ends{};
    ::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
    library_end = ends[0];
    worker = std::jthread([end = Fd(ends[1])] { std::ignore = serve_library(end, "127.0.0.1"); });
    return Fd(ends[0]);
  }
  Result<> leave_note(const Path& cache) override {
    noted.push_back(cache);
    return {};
  }
  Result<JobNews> news() override { return job; }
  Result<> ready_to_move() override {
    job.moving = false;
    return on_ready();
  }
  Result<int> cards_with_state() override { return static_cast<int>(cards.size()); }
  Result<> save_card(int card, const Fd& file) override { return write_all(file, cards[card]); }
  Result<> restore_card(int card, const Fd& file) override {
    cards[card] = TRY(read_rest(file));
    return {};
  }

  JobNews job;
  Strings cards;
  Strings noted;
  std::function<Result<>()> on_ready;
  int library_end = -1;
  std::jthread worker;
};

class CheckpointWorkers : public ::testing::Test {
 protected:
  CheckpointWorkers() {
    for (const char host : {'a', 'b', 'c', 'x'}) agents_[host];
    job_.agent = [this](char host) { return &agents_.at(host); };
  }

  void await_workers() {
    for (auto& [host, agent] : agents_) agent.worker = {};
  }

  FakeJob job_{"aabc", {{"SCR_DEBUG", "1"}}};
  std::map<char, FakeAgent> agents_;
};

TEST_F(CheckpointWorkers, ProtectAndFlushAfterTheProgramHasDied) {
  job_.settings["SCR_COPY_TYPE"] = "RS";
  job_.settings["SCR_FLUSH"] = "3";
  job_.shape = {{(5 * kBlockSize) + 1}, {}, {3, kBlockSize}, {99}};
  job_.checkpoint({1, 2, 3});
  EXPECT_THAT(job_.said(), HasSubstr("in the background"));
  await_workers();
  EXPECT_EQ(DatasetFolder::keys_in(job_.cache('b')).size(), 1);
  EXPECT_TRUE(path_exists(job_.prefix() / "step.3/rank3.0"));
  job_.lose('a');
  job_.lose('c');
  job_.settings["SCR_FETCH"] = "0";
  EXPECT_EQ(job_.restart(), 3);
}

TEST_F(CheckpointWorkers, TheRanksTakeOverFromOneThatIsGone) {
  job_.settings["SCR_FLUSH"] = "2";
  job_.run([&](Rank& rank) {
    must(rank.checkpoint(1));
    if (rank.number() == 2) ::shutdown(agents_['b'].library_end, SHUT_WR);
    must(rank.checkpoint(2));
    must(rank.checkpoint(3));
  });
  EXPECT_THAT(job_.said(), HasSubstr("the ranks take over"));
  EXPECT_TRUE(path_exists(job_.prefix() / "step.2/rank3.0"));
  job_.lose('a');
  EXPECT_EQ(job_.restart(), 3);
}

TEST_F(CheckpointWorkers, WhatWasOnlyWrittenIsUsedUnlessItWasTouched) {
  job_.run([&](Rank& rank) {
    must(rank.checkpoint(1));
    must(rank->start_output("none", true, false));
    std::ignore = rank->complete_output(false);
    if (rank.number() == 2) ::shutdown(agents_['b'].library_end, SHUT_WR);
    must(rank.checkpoint(2));
  });
  await_workers();
  const DatasetFolder folder(job_.cache('c'), DatasetFolder::keys_in(job_.cache('c'))[0]);
  ASSERT_FALSE(must(folder.read_record(3)).part.sealed());
  const Path file = folder.files() / "step.2/rank3.0";
  const auto time = std::filesystem::last_write_time(file);
  std::filesystem::last_write_time(file, time + 1s);
  EXPECT_EQ(job_.restart(), 1);
  std::filesystem::last_write_time(file, time);
  EXPECT_EQ(job_.restart(), 2);
}

TEST_F(CheckpointWorkers, AFlushThatHangsDelaysNoProtection) {
  job_.settings["SCR_FLUSH"] = "1";
  const Path prefix = job_.prefix();
  Path pipe;
  job_.run([&](Rank& rank) {
    // A flush begins by reading the dataset's summary, and this one has no writer.
    must(rank->start_output("step.1", true, false));
    const Path file = must(rank.route(fmt::format("first.{}", rank.number())));
    write_file(file, "state");
    if (rank.number() == 0) {
      pipe = prefix / kOwnFolder / file.parent_path().parent_path().filename() / "summary";
      must(make_user_folder(pipe.parent_path()));
      ASSERT_EQ(::mkfifo(pipe.c_str(), 0600), 0);
    }
    must(rank->complete_output(true));
    must(rank.checkpoint(2));
    must(rank->start_output("waits for the protection", true, false));
    if (rank.number() == 0) {
      EXPECT_THAT(job_.said(), HasSubstr("step.2 was protected"));
      EXPECT_FALSE(path_exists(prefix / "first.0"));
      const Fd writer = must(open_file(pipe, O_WRONLY));
      remove_file(pipe);
    }
    std::ignore = rank->complete_output(false);
    must(rank->close());
  });
  EXPECT_THAT(flushed_names(job_), ElementsAre("step.2", "step.1"));
  EXPECT_EQ(DatasetFolder::keys_in(job_.cache('b')).size(), 1);
}

TEST_F(CheckpointWorkers, ARunThatBypassesTheCacheNeedsNone) {
  job_.names_cache = false;
  job_.checkpoint({1});
  EXPECT_EQ(agents_['a'].library_end, -1);
  EXPECT_THAT(job_.said(), HasSubstr("straight to the prefix"));
}

TEST_F(CheckpointWorkers, ANodeWithoutAnAgentMeansNoWorkers) {
  job_.agent = [this](char host) { return host == 'b' ? nullptr : &agents_.at(host); };
  job_.checkpoint({1});
  EXPECT_THAT(job_.said(), HasSubstr("without workers: b: it has no agent"));
  EXPECT_EQ(agents_['a'].noted, Strings{job_.cache('a')});
}

TEST_F(CheckpointWorkers, TheTimeLimitStopsTheProgram) {
  agents_['a'].job.ends_at = wall_now() + 5s;
  job_.run([](Rank& rank) {
    EXPECT_TRUE(must(rank->need_checkpoint()));
    EXPECT_TRUE(must(rank->should_exit()));
  });
}

TEST_F(CheckpointWorkers, AMigrationThatIsCalledOffLetsTheProgramGoOn) {
  agents_['a'].job.moving = true;
  bool was_flushed = false;
  agents_['a'].on_ready = [&] {
    was_flushed = path_exists(job_.prefix() / "step.1/rank3.0");
    return Result<>();
  };
  job_.run([](Rank& rank) {
    EXPECT_TRUE(must(rank->need_checkpoint()));
    must(rank.checkpoint(1));
    EXPECT_FALSE(must(rank->should_exit()));
  });
  EXPECT_TRUE(was_flushed);
}

TEST_F(CheckpointWorkers, ACardsStateComesBackOnAnotherNode) {
  agents_['b'].cards = {"first", "second"};
  job_.checkpoint({1});
  await_workers();
  job_.lose('b');
  job_.hosts = "aaxc";
  agents_['x'].cards = {"", ""};
  EXPECT_EQ(job_.restart(), 1);
  EXPECT_EQ(agents_['x'].cards, agents_['b'].cards);
}

TEST_F(CheckpointWorkers, TheWrongFirmwareIsRefusedOnceAndUsesUpNoAttempt) {
  job_.settings["SCR_RESTART_ATTEMPTS"] = "1";
  agents_['b'].cards = {"state"};
  job_.checkpoint({1});
  agents_['b'].cards.clear();
  job_.run([](Rank& rank) {
    EXPECT_THAT(error_of(rank->start_restart()), HasSubstr("more cards"));
    std::ignore = rank.route("step.1/rank0.0");
    EXPECT_EQ(error_of(rank->complete_restart(false)), "this run goes on without step.1");
  });
  agents_['b'].cards = {""};
  EXPECT_EQ(job_.restart(), 1) << job_.said();
}

TEST(CheckpointMesh, AWorkerWithAnotherKeyIsKeptOut) {
  auto listener = must(MeshListener::open("127.0.0.1"));
  const WorkerSetup first{0, {listener.greeting, {}}, std::string(32, 'k')};
  auto host = std::async([&] { return join_mesh(std::move(listener), first, {1}, now() + 1min); });
  WorkerSetup second{1, first.workers, std::string(32, 'x')};
  EXPECT_THAT(error_of(join_mesh({}, second, {0}, now() + 1min)), HasSubstr("cannot reach"));
  second.key = first.key;
  EXPECT_TRUE(join_mesh({}, second, {0}, now() + 1min));
  EXPECT_TRUE(host.get());
}

TEST(CheckpointScavenge, SurvivorsSaveItAndTheNextRunWaitsForThem) {
  FakeJob job("abcd");
  job.shape[2] = {(2 * kBlockSize) + 9, 0};
  job.checkpoint({1, 2});
  job.lose('c');
  std::vector<std::jthread> scavengers;
  for (const char host : {'a', 'b', 'd'}) {
    scavengers.emplace_back(
        [&job, host] { EXPECT_TRUE(scavenge_caches({job.cache(host)}, true, now())); });
  }
  ASSERT_TRUE(test::eventually([&] { return !Prefix(job.prefix()).keys().empty(); }));
  job.hosts = "wxyz";
  EXPECT_EQ(job.restart(), 2) << job.said();
  scavengers.clear();
  EXPECT_TRUE(path_exists(job.prefix() / "step.2/rank2.1"));
  EXPECT_FALSE(path_exists(job.cache('a')));
}

TEST(CheckpointScavenge, AnOlderOneIsNotPublishedWhileANewerOneMayStillArrive) {
  FakeJob job("aa", {{"SCR_CACHE_SIZE", "2"}});
  job.checkpoint({1, 2});
  DatasetFolder(job.cache('a'), DatasetFolder::keys_in(job.cache('a'))[0]).remove_part(1);
  must(scavenge_caches({job.cache('a')}, true, now()));
  EXPECT_FALSE(path_exists(job.prefix() / "step.1"));
  EXPECT_EQ(job.restart(), 1);
  EXPECT_THAT(job.said(), HasSubstr("step.2 was saved only in part"));
  EXPECT_TRUE(path_exists(job.prefix() / "step.1/rank1.0"));
}

TEST(CheckpointScavenge, TouchesNeitherALiveCacheNorAnyOtherFolder) {
  FakeJob job("a");
  job.run([&](Rank& rank) {
    must(rank.checkpoint(1));
    EXPECT_THAT(error_of(scavenge_caches({job.cache('a')}, true, now())), HasSubstr("another run"));
  });
  EXPECT_FALSE(scavenge_caches({job.base('a')}, true, now()));
  EXPECT_EQ(job.restart(), 1);
}

TEST(CheckpointScavenge, WhatTheUserDeletedStaysDeleted) {
  for (const bool scavenged : {true, false}) {
    FakeJob job("a", {{"SCR_FLUSH", "2"}, {"SCR_CACHE_SIZE", "3"}});
    job.checkpoint({1, 2, 3});
    std::ranges::for_each(list_folder(job.prefix()), remove_tree);
    if (scavenged) must(scavenge_caches({job.cache('a')}, true, now()));
    EXPECT_THAT(list_folder(job.prefix()), IsEmpty());
    EXPECT_EQ(job.restart(), 0);
  }
}

TEST(CheckpointScavenge, WhatIsWrittenAfterADeletionIsSaved) {
  FakeJob job("a");
  job.run([&](Rank& rank) {
    remove_tree(job.prefix() / kOwnFolder);
    must(rank.checkpoint(1));
  });
  must(scavenge_caches({job.cache('a')}, true, now()));
  EXPECT_THAT(flushed_names(job), ElementsAre("step.1"));
}

TEST(CheckpointScavenge, ANoteCountsOnlyIfItIsALinkThatNamesItsOwner) {
  const test::Scratch folder;
  const auto note = [&](uid_t user, int token) {
    return folder.path() / note_name(7, user, 027, token);
  };
  const uid_t me = ::geteuid();
  for (const int token : {1, 2}) std::filesystem::create_symlink("/cache", note(me, token));
  std::filesystem::create_symlink("/theirs", note(me + 1, 3));
  std::filesystem::create_symlink("relative", note(me, 4));
  write_file(note(me, 5), "/cache");
  write_file(folder.path() / "junk", "");

  const auto found = agent::checkpoints::read_notes(folder.path());
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].job, 7);
  EXPECT_EQ(found[0].account.umask, 027);
  EXPECT_EQ(found[0].caches, Strings{"/cache"});
  EXPECT_EQ(list_folder(folder.path()), found[0].files);
}

TEST(CheckpointFormat, TheAgentsFirstVersionStillLoads) {
  const auto record = must(agent::checkpoints::RunRecord::read(
      test::source_dir() / "tests/unit/ckpt/formats/1/7.1.json"));
  EXPECT_EQ(record.account.groups, (std::vector<gid_t>{100, 27}));
  EXPECT_THAT(record.caches, ::testing::ElementsAre("/dev/shm/davit-ckpt.1000/7.00000000000000ff"));
}

}  // namespace
}  // namespace davit::ckpt::testing
