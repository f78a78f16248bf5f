// Kills and full disks, at every step.
#include <sys/mman.h>

#include <atomic>

#include "ckpt/engine/scavenge.h"
#include "tests/unit/ckpt/fake_job.h"
#include "tests/unit/ckpt/faults.h"

namespace davit::ckpt::testing {
namespace {

class CheckpointFault : public ::testing::TestWithParam<Fault> {
 protected:
  void TearDown() override { ::munmap(acknowledged_, sizeof *acknowledged_); }

  // Strikes at each step of `work` in turn, each time on the files as they are now.
  void at_every_step(const std::function<void()>& work, const std::function<void()>& check) {
    job_.remember();
    const int before = *acknowledged_;
    int step = 1;
    for (bool struck = true; struck && !HasFailure(); ++step) {
      SCOPED_TRACE(fmt::format("step {}", step));
      job_.recall();
      *acknowledged_ = before;
      struck = run_with_fault(GetParam(), step, work);
      check();
    }
    EXPECT_GT(step, 8);
  }

  void write_and_close(int step) {
    std::ignore = job_.try_run([&](Rank& rank) {
      if (rank.checkpoint(step)) *acknowledged_ = step;
      std::ignore = rank->close();
    });
  }

  void expect_nothing_lost() {
    const int step = job_.restart();
    EXPECT_GE(step, *acknowledged_) << job_.said();
    EXPECT_EQ(job_.restart(), step) << job_.said();
  }

  void lose_caches() const {
    for (const char host : job_.hosts) job_.lose(host);
  }

  FakeJob job_{"abc"};
  // The child writes it.
  std::atomic<int>* acknowledged_ =
      new (::mmap(nullptr, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
          std::atomic(0);
};

TEST_P(CheckpointFault, BeforeTheFirstCheckpointGivesACleanStart) {
  at_every_step([&] { write_and_close(1); },
                [&] {
                  expect_nothing_lost();
                  job_.checkpoint({2});
                  EXPECT_EQ(job_.restart(), 2);
                });
}

TEST_P(CheckpointFault, InACheckpointLeavesAProtectedOneInACacheOfSizeOne) {
  write_and_close(1);
  at_every_step([&] { write_and_close(2); },
                [&] {
                  job_.lose('b');
                  expect_nothing_lost();
                });
}

TEST_P(CheckpointFault, InAFlushOverTheSameNamesLeavesOneInThePrefix) {
  job_.same_names = true;
  job_.settings["SCR_FLUSH"] = "1";
  job_.settings["SCR_COPY_TYPE"] = "SINGLE";
  write_and_close(1);
  at_every_step([&] { write_and_close(2); },
                [&] {
                  lose_caches();
                  const int step = job_.restart();
                  ASSERT_GE(step, 1) << job_.said();
                  EXPECT_EQ(must(read_file(job_.prefix() / "step.0/rank2.0")),
                            content_of(step, 2, 0, job_.shape[2][0]));
                });
}

TEST_P(CheckpointFault, InABypassOverTheSameNamesLosesNothing) {
  job_.same_names = true;
  job_.settings["SCR_CACHE_BYPASS"] = "1";
  write_and_close(1);
  at_every_step([&] { write_and_close(2); }, [&] { expect_nothing_lost(); });
}

TEST_P(CheckpointFault, InAFlushByFewerRanksLeavesTheOthersCheckpoint) {
  job_.same_names = true;
  job_.settings["SCR_FLUSH"] = "1";
  job_.settings["SCR_COPY_TYPE"] = "SINGLE";
  write_and_close(1);
  at_every_step(
      [&] {
        job_.hosts = "ab";
        write_and_close(2);
      },
      [&] {
        lose_caches();
        EXPECT_EQ(job_.restart(), 1) << job_.said();
      });
}

TEST_P(CheckpointFault, InARestartThatMovesAndRebuildsLosesNothing) {
  write_and_close(1);
  job_.lose('a');
  job_.hosts = "cxb";
  at_every_step([&] { std::ignore = job_.try_run([](Rank& rank) { rank.restart(); }); },
                [&] { expect_nothing_lost(); });
}

TEST_P(CheckpointFault, InAFetchLosesNothing) {
  job_.settings["SCR_FLUSH"] = "1";
  write_and_close(1);
  lose_caches();
  at_every_step([&] { std::ignore = job_.try_run([](Rank& rank) { rank.restart(); }); },
                [&] { expect_nothing_lost(); });
}

TEST_P(CheckpointFault, InAScavengeLosesNothing) {
  write_and_close(1);
  const std::vector<Path> caches{job_.cache('a'), job_.cache('b'), job_.cache('c')};
  // One node that holds everything need not wait for others.
  for (const Path& other : std::span(caches).subspan(1)) {
    namespace fs = std::filesystem;
    fs::copy(other, caches[0], fs::copy_options::recursive | fs::copy_options::skip_existing);
    remove_tree(other);
  }
  at_every_step([&] { std::ignore = scavenge_caches(caches, true, now()); },
                [&] {
                  // A notice that was left behind would be waited for.
                  job_.settings["SCR_SCAVENGE_SECONDS"] = "0";
                  expect_nothing_lost();
                });
}

INSTANTIATE_TEST_SUITE_P(Of, CheckpointFault, ::testing::Values(Fault::kill, Fault::full_disk),
                         [](const auto& each) {
                           return each.param == Fault::kill ? "Kill" : "FullDisk";
                         });

TEST(CheckpointLocks, AreNeverTakenInThePrefix) {
  FakeJob job("a", {{"SCR_FLUSH", "1"}});
  Strings locked;
  watch_locks([&](int fd) {
    locked.push_back(std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", fd)));
  });
  job.checkpoint({1, 2});
  must(scavenge_caches({job.cache('a')}, true, now()));
  EXPECT_EQ(job.restart(), 2);
  watch_locks({});
  EXPECT_THAT(locked, ::testing::AllOf(Not(::testing::IsEmpty()),
                                       ::testing::Each(job.cache('a').native())));
}

}  // namespace
}  // namespace davit::ckpt::testing
