// Lost nodes and damaged files.
#include <bit>

#include "tests/unit/ckpt/fake_job.h"

namespace davit::ckpt::testing {
namespace {

struct LossCase {
  const char* name;
  const char* type;
  const char* hosts;
  int failures;
};

// Several chunks, a part of a block, nothing, and more files than are kept open.
Shape uneven_shape(std::size_t ranks) {
  const Shape kinds{
      {(3 * kBlockSize) + 5}, {}, std::vector<std::size_t>(40, 301), {0, 7, kBlockSize}, {0}};
  Shape shape;
  for (std::size_t rank = 0; rank < ranks; ++rank) shape.push_back(kinds[rank % kinds.size()]);
  return shape;
}

class CheckpointLoss : public ::testing::TestWithParam<LossCase> {
 protected:
  // Spare nodes take the places of the lost ones. Step 3 is only in the caches, and 2 in the
  // prefix.
  static void expect_after_losses(const Shape& shape, bool those_it_can_bear, int step) {
    const auto& [name, type, hosts, failures] = GetParam();
    FakeJob job(hosts, {{"SCR_COPY_TYPE", type},
                        {"SCR_SET_FAILURES", std::to_string(std::max(failures, 1))},
                        {"SCR_FLUSH", "2"}});
    job.shape = shape;
    job.checkpoint({1, 2, 3});
    job.remember();

    const unsigned nodes = std::ranges::max(job.hosts) - 'a' + 1;
    for (unsigned lost = 0; lost < 1U << nodes; ++lost) {
      const unsigned neighbours = lost & ((lost << 1) | (lost >> (nodes - 1)));
      const bool bearable =
          std::string_view(type) == "PARTNER" ? neighbours == 0 : std::popcount(lost) <= failures;
      if (bearable != those_it_can_bear) continue;
      job.recall();
      job.hosts = hosts;
      for (char& host : job.hosts) {
        if ((lost >> (host - 'a') & 1) != 0) host += 10;
      }
      EXPECT_EQ(job.restart(), step) << job.hosts << job.said();
    }
  }
};

TEST_P(CheckpointLoss, EverySubsetThatItCanBearRestores) {
  expect_after_losses(uneven_shape(std::strlen(GetParam().hosts)), true, 3);
}

// Every chunk holds data here. Where some are empty, more than the promised loss can be borne.
TEST_P(CheckpointLoss, EveryLargerOneFallsBack) {
  expect_after_losses(Shape(std::strlen(GetParam().hosts), {(2 * kBlockSize) + 1}), false, 2);
}

INSTANTIATE_TEST_SUITE_P(
    Of, CheckpointLoss,
    ::testing::Values(LossCase{"Single", "SINGLE", "abc", 0},
                      LossCase{"Partner", "PARTNER", "abcd", 1}, LossCase{"Xor", "XOR", "abcd", 1},
                      LossCase{"XorOnUnevenNodes", "XOR", "aaab", 1},
                      LossCase{"ReedSolomon", "RS", "abcde", 2},
                      LossCase{"ReedSolomonOnSharedNodes", "RS", "aabbccdd", 3}),
    [](const auto& each) { return each.param.name; });

TEST(CheckpointRestore, TooGreatALossIsReportedAndGivesAFreshStart) {
  FakeJob job("abcd");
  job.checkpoint({1});
  job.lose('a');
  job.lose('b');
  EXPECT_EQ(job.restart(), 0);
  EXPECT_THAT(job.said(), HasSubstr("cannot restart from step.1: the files of 2 ranks (0, 1)"));
}

TEST(CheckpointRestore, NodesThatWereOnlyAwayStillHaveIt) {
  FakeJob job("abcd");
  job.checkpoint({1});
  job.hosts = "axyd";
  EXPECT_EQ(job.restart(), 0);
  job.hosts = "abcd";
  EXPECT_EQ(job.restart(), 1);
}

TEST(CheckpointRestore, ProtectsAgainSoThatOneLossAfterAnotherIsBorne) {
  FakeJob job("aabbcc");
  job.shape = uneven_shape(6);
  job.checkpoint({1});
  const std::vector<std::pair<char, const char*>> moves{
      {'a', "cbxcbx"}, {'x', "bbbbcy"}, {'b', "zyczyc"}, {'c', "yzyzyz"}, {'y', "zzzzzz"}};
  for (const auto& [lost, hosts] : moves) {
    job.lose(lost);
    job.hosts = hosts;
    EXPECT_EQ(job.restart(), 1) << hosts << job.said();
  }
}

TEST(CheckpointRestore, FailureDomainsCanBeLargerThanNodes) {
  FakeJob job("abcd");
  write_file(
      job.prefix() / ".scrconf",
      "GROUPS=a RACK=1\nGROUPS=b RACK=1\nGROUPS=c RACK=2\nGROUPS=d RACK=2\nSCR_GROUP=rack\n");
  job.checkpoint({1});
  job.lose('a');
  job.lose('b');
  EXPECT_EQ(job.restart(), 1);
  job.hosts = "abce";
  EXPECT_THAT(error_of(job.try_run([](Rank&) {})), HasSubstr("GROUPS=e RACK=NAME"));
}

TEST(CheckpointRestore, ACopyOnOneNodeNeverDisplacesOneThatIsOnSeveral) {
  FakeJob job("abc");
  write_file(job.prefix() / ".scrconf", "CKPT=0 TYPE=SINGLE\nCKPT=1 INTERVAL=2 TYPE=XOR\n");
  job.checkpoint({1, 2, 3});
  job.lose('b');
  EXPECT_EQ(job.restart(), 2);
}

// Calls `check` after each way of damaging each file.
void for_each_damage(FakeJob& job, const Path& folder, const std::function<void()>& check) {
  job.remember();
  const std::vector<Path> files = files_under(folder);
  ASSERT_GT(files.size(), 2);
  for (const Path& file : files) {
    job.recall();
    const std::size_t size = std::filesystem::file_size(file);
    for (int kind = 0; kind < 6 && size > 0; ++kind) {
      SCOPED_TRACE(fmt::format("damage {} in {}", kind, file.native()));
      job.recall();
      if (kind < 3) flip_bit(file, kind * (size - 1) / 2);
      if (kind == 3 || kind == 4) std::filesystem::resize_file(file, kind == 3 ? size - 1 : 0);
      if (kind == 5) remove_file(file);
      check();
    }
  }
}

TEST(CheckpointDamage, InACacheIsRepaired) {
  for (const char* type : {"PARTNER", "XOR", "RS"}) {
    FakeJob job("abcd", {{"SCR_COPY_TYPE", type}});
    job.shape[1] = {kBlockSize + 1, 9};
    job.checkpoint({1});
    for_each_damage(job, job.cache('b'), [&] {
      EXPECT_EQ(job.restart(), 1) << type << job.said();
      // Had the repair been left out, this would be one failure too many.
      job.lose('a');
      EXPECT_EQ(job.restart(), 1) << type << job.said();
    });
  }
}

TEST(CheckpointDamage, IsNotSpreadByARebuild) {
  FakeJob job("abc", {{"SCR_FLUSH", "2"}});
  job.shape = Shape(3, {2 * kBlockSize});
  job.checkpoint({1, 2, 3});
  job.lose('a');
  for_each_damage(job, job.cache('b') / DatasetFolder::keys_in(job.cache('b'))[0].folder_name(),
                  [&] { EXPECT_EQ(job.restart(), 2) << job.said(); });
}

TEST(CheckpointDamage, InThePrefixIsRefused) {
  for (const bool containers : {false, true}) {
    FakeJob job("ab", {{"SCR_FLUSH", "1"}, {"SCR_DISTRIBUTE", "0"}});
    job.mode = {.paper = containers, .containers = containers};
    job.shape = Shape(2, {4096, 4096});
    job.checkpoint({1, 2});
    const Prefix prefix(job.prefix());
    const auto refused = [&] { EXPECT_EQ(job.restart(), 1) << job.said(); };
    if (containers) for_each_damage(job, prefix.folder(prefix.keys()[0]).path(), refused);
    if (!containers) for_each_damage(job, job.prefix() / "step.2", refused);
  }
}

TEST(CheckpointDamage, IsRepairedBeforeTheLastFlush) {
  FakeJob job("abc", {{"SCR_FLUSH", "10"}});
  job.run([&](Rank& rank) {
    must(rank.checkpoint(1));
    if (rank.number() == 1) flip_bit(files_under(job.cache('b'))[0], 3);
    must(rank->close());
  });
  EXPECT_THAT(job.said(), HasSubstr("rebuilt"));
  EXPECT_EQ(must(read_file(job.prefix() / "step.1/rank1.0")), content_of(1, 1, 0, job.shape[1][0]));
}

}  // namespace
}  // namespace davit::ckpt::testing
