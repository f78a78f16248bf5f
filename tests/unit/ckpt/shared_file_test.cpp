// Files that several ranks write.
#include <fcntl.h>
#include <unistd.h>

#include <barrier>

#include "tests/unit/ckpt/fake_job.h"

namespace davit::ckpt::testing {
namespace {

constexpr std::size_t kShare = 100'000;

std::string share_of(int step, int rank) {
  return rank % 2 == 1 ? std::string(kShare, '\0') : content_of(step, rank, 0, kShare);
}

class CheckpointSharedFile : public ::testing::Test {
 protected:
  // Rank 0 lays down a fill value, as HDF5 does, and every other rank writes zeros over it.
  Result<> write(Rank& rank, int step) {
    must(rank->start_output(fmt::format("step.{}", step), true, true));
    const Path path = must(rank.route(fmt::format("all.{}", step)));
    if (rank.number() == 0) write_file(path, std::string(4 * kShare, 'f'));
    filled_.arrive_and_wait();
    const Fd file = must(open_file(path, O_WRONLY | O_CREAT, 0600));
    EXPECT_EQ(::pwrite(file.get(), share_of(step, rank.number()).data(), kShare,
                       static_cast<off_t>(rank.number() * kShare)),
              kShare);
    return rank->complete_output(true);
  }

  void expect_whole(int step) {
    std::string whole;
    for (int rank = 0; rank < 4; ++rank) whole += share_of(step, rank);
    const std::string name = fmt::format("all.{}", step);
    EXPECT_TRUE(must(read_file(job_.prefix() / name)) == whole);
    EXPECT_EQ(Prefix(job_.prefix()).summaries()[0].bytes, whole.size());
    job_.run([&](Rank& rank) {
      must(rank->start_restart());
      EXPECT_TRUE(must(read_file(must(rank.route(name)))) == whole);
    });
  }

  void write_two() {
    job_.run([&](Rank& rank) {
      for (const int step : {1, 2}) must(write(rank, step));
    });
  }

  FakeJob job_{"aabc"};
  std::barrier<> filled_{4};
};

TEST_F(CheckpointSharedFile, IsWholeByDefault) {
  job_.names_cache = false;
  write_two();
  expect_whole(2);
}

TEST_F(CheckpointSharedFile, IsWholeInACacheThatAllNodesShare) {
  job_.cache_of = {{'b', 'a'}, {'c', 'a'}};
  write_two();
  expect_whole(2);
}

TEST_F(CheckpointSharedFile, InThePioModeIsProtectedOnceAndReadByAll) {
  job_.mode = {.paper = true, .containers = true};
  write_two();
  job_.lose('a');
  job_.hosts = "bcxx";
  job_.settings["SCR_FETCH"] = "0";
  expect_whole(2);
}

TEST_F(CheckpointSharedFile, InThePioModeCostsOtherFilesOnlyTheirFirstCheckpoint) {
  job_.mode = {.paper = true, .containers = true};
  job_.run([&](Rank& rank) {
    must(rank.checkpoint(1));
    must(rank->start_output("step.2", true, false));
    EXPECT_THAT(must(rank.route(fmt::format("step.2/rank{}.0", rank.number()))).native(),
                ::testing::StartsWith(job_.cache(job_.hosts[rank.number()]).native()));
  });
}

TEST_F(CheckpointSharedFile, IsRefusedInTheNodesOwnCachesAsSoonAsItIsRouted) {
  job_.hosts = "abcd";
  std::atomic<int> refusals = 0;
  job_.run([&](Rank& rank) {
    must(rank->start_output("step.1", true, false));
    const auto path = rank.route("all");
    if (path) write_file(*path, "some");
    if (!path && path.error().kind == ErrorKind::conflict) ++refusals;
    EXPECT_THAT(error_of(rank->complete_output(true)), HasSubstr("Set SCR_CACHE_BYPASS=1"));
  });
  EXPECT_EQ(refusals, 3);
  EXPECT_EQ(job_.restart(), 0);
}

TEST_F(CheckpointSharedFile, IsRefusedEvenIfSuchNamesWereNotSharedBefore) {
  job_.run([&](Rank& rank) {
    must(rank->start_output("first", true, false));
    write_file(must(rank.route(fmt::format("all.{}", 10 + rank.number()))), "own");
    must(rank->complete_output(true));
    EXPECT_THAT(error_of(write(rank, 2)), HasSubstr("all.2 is refused"));
  });
}

}  // namespace
}  // namespace davit::ckpt::testing
