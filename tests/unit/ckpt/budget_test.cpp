// A cache in memory, under a job's limit.
#include "tests/unit/ckpt/fake_job.h"

namespace davit::ckpt::testing {
namespace {

constexpr std::uint64_t kMiB = 1 << 20;

// The limit is the job's, and the process is in a step below it.
void limit_memory(const FakeJob& job, std::uint64_t free) {
  const Path root = job.system_root();
  put_file(root / "proc/self/cgroup", "0::/job/step\n");
  put_file(root / "sys/fs/cgroup/job/step/memory.max", "max\n");
  put_file(root / "sys/fs/cgroup/job/memory.max", fmt::format("{}\n", free + 700));
  put_file(root / "sys/fs/cgroup/job/memory.stat", "anon 300\nfile 99999\nshmem 400\n");
}

TEST(CheckpointBudget, ReadsBothVersionsOfCgroups) {
  const FakeJob job("a");
  limit_memory(job, 5000);
  const Path root = job.system_root();
  put_file(root / "proc/self/cgroup", "5:cpu:/job\n4:memory:/slurm\n0::/job/step\n");
  put_file(root / "sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  put_file(root / "sys/fs/cgroup/memory/slurm/memory.limit_in_bytes", "900\n");
  put_file(root / "sys/fs/cgroup/memory/slurm/memory.stat",
           "rss 1\ntotal_rss 20\ntotal_shmem 30\n");
  const std::vector<Allowance> limits = memory_limits(root);
  ASSERT_EQ(limits.size(), 2);
  EXPECT_EQ(limits[0].free, 850);
  EXPECT_EQ(limits[1].free, 5000);
}

TEST(CheckpointBudget, UnderATightLimitTheFirstCheckpointShowsWhetherTheNextFits) {
  for (const auto& [free, flushed] : {std::pair(8 * kMiB, 1), {2 * kMiB, 3}, {2048 * kMiB, 0}}) {
    FakeJob job("aa");
    job.shape = {{kMiB}, {kMiB}};
    limit_memory(job, free);
    job.checkpoint({1, 2, 3});
    EXPECT_EQ(flushed_names(job).size(), flushed) << job.said();
    EXPECT_EQ(job.restart(), 3);
    EXPECT_EQ(DatasetFolder::keys_in(job.cache('a')).empty(), flushed == 3);
  }
}

TEST(CheckpointBudget, OneThatHasGrownTooLargeForItsParityGoesToThePrefix) {
  FakeJob job("ab");
  job.run([&](Rank& rank) {
    must(rank.checkpoint(1));
    if (rank.number() == 0) limit_memory(job, kMiB);
    must(rank->start_output("large", true, false));
    write_file(must(rank.route(std::to_string(rank.number()))), std::string(2 * kMiB, 'x'));
    must(rank->complete_output(true));
  });
  EXPECT_THAT(job.said(), HasSubstr("large goes to the prefix instead of the cache: the memory"));
  EXPECT_THAT(flushed_names(job), ElementsAre("large"));
  EXPECT_THAT(DatasetFolder::keys_in(job.cache('b')), IsEmpty());
}

}  // namespace
}  // namespace davit::ckpt::testing
