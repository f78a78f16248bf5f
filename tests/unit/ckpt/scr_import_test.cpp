// Prefixes that LLNL's SCR has written.
#include "ckpt/store/kvtree.h"
#include "tests/unit/ckpt/fake_job.h"

namespace davit::ckpt::testing {
namespace {

std::string in_network_order(std::uint64_t number, int bytes) {
  std::string text = pack(number).substr(0, bytes);
  std::ranges::reverse(text);
  return text;
}

std::string packed_children(const KvTree& tree) {
  std::string bytes = in_network_order(tree.children.size(), 4);
  for (const KvTree& child : tree.children) bytes += child.key + '\0' + packed_children(child);
  return bytes;
}

// Each line is the keys from the root to a leaf.
void put_kvtree(const Path& file, const Strings& lines) {
  KvTree root;
  for (const std::string& line : lines) {
    KvTree* node = &root;
    for (const std::string& key : split(line, " ")) {
      const auto found = std::ranges::find(node->children, key, &KvTree::key);
      node = found != node->children.end() ? &*found : &node->children.emplace_back(KvTree{key});
    }
  }
  const std::string body = packed_children(root);
  put_file(file, in_network_order(0x951fc3f5'0001'0001, 8) + in_network_order(20 + body.size(), 8) +
                     in_network_order(0, 4) + body);
}

class CheckpointImport : public ::testing::Test {
 protected:
  CheckpointImport() { job_.names_cache = false; }

  void let_scr_write(int step, const Strings& more = {}) {
    const Path folder = job_.prefix() / fmt::format(".scr/scr.dataset.{}", step);
    Strings files;
    for (const int rank : {0, 1}) {
      const std::string name = fmt::format("step.{}/rank{}.0", job_.same_names ? 0 : step, rank);
      put_file(job_.prefix() / name, content_of(step, rank, 0, job_.shape[rank][0]));
      files.push_back(fmt::format("RANK {} FILE {}", rank, name));
    }
    put_kvtree(folder / "rank2file", {"RANKS 2"});
    put_kvtree(folder / "rank2file.0.0", files);
    for (const std::string& fact : Strings{
             "COMPLETE 1", "DSET FLAG_CKPT 1", "DSET SIZE 2037", fmt::format("DSET ID {}", step),
             fmt::format("DSET NAME step.{}", step), fmt::format("DSET CREATED {}000", step)}) {
      index_.push_back(fmt::format("DSET {} {}", step, fact));
    }
    std::ranges::copy(more, std::back_inserter(index_));
    put_kvtree(job_.prefix() / ".scr/index.scr", index_);
  }

  FakeJob job_{"ab", {{"SCR_PREFIX_SIZE", "1"}}};
  Strings index_{"VERSION 2"};
};

TEST_F(CheckpointImport, ARunGoesOnFromSCRsCheckpointAndChangesNoneOfItsFiles) {
  for (const int step : {1, 2}) let_scr_write(step);
  std::map<Path, std::string> theirs;
  for (const Path& file : files_under(job_.prefix())) theirs[file] = must(read_file(file));
  EXPECT_EQ(job_.restart(), 2);
  job_.checkpoint({3, 4});
  EXPECT_EQ(job_.restart(), 4);
  EXPECT_TRUE(path_exists(job_.prefix() / "step.4/rank1.0"));
  for (const auto& [file, bytes] : theirs) EXPECT_EQ(must(read_file(file)), bytes) << file;
}

TEST_F(CheckpointImport, ItsCheckpointOutlivesANewOneOfTheSameNames) {
  job_.same_names = true;
  for (const int step : {1, 2}) let_scr_write(step);
  job_.checkpoint({3});
  EXPECT_THAT(flushed_names(job_), ElementsAre("step.3", "step.2"));
  job_.settings["SCR_CURRENT"] = "step.2";
  EXPECT_EQ(job_.restart(), 2);
}

TEST_F(CheckpointImport, WhatSCRWouldNotOfferOrHasLostBytesIsPassedOver) {
  for (const int step : {1, 2}) let_scr_write(step);
  let_scr_write(3, {"DSET 2 FAILED today", "CURRENT step.2", "NAME step.2 DSET 2"});
  let_scr_write(4);
  write_file(job_.prefix() / "step.4/rank0.0", "");
  EXPECT_EQ(job_.restart(), 1);
  EXPECT_THAT(job_.said(), HasSubstr("step.4: it has 1037 bytes instead of 2037"));
}

TEST_F(CheckpointImport, ItsOlderCheckpointsComeAfterOursAndStayDropped) {
  job_.checkpoint({1});
  let_scr_write(5);
  EXPECT_EQ(job_.restart(), 1);
  job_.run([](Rank& rank) { must(rank->forget("step.1", true)); });
  EXPECT_EQ(job_.restart(), 5);
  job_.run([](Rank& rank) { must(rank->forget("step.5", false)); });
  EXPECT_EQ(job_.restart(), 0);
}

TEST_F(CheckpointImport, AnUnreadableIndexIsNamedAndNewFilesStillGetTheirNames) {
  put_file(job_.prefix() / ".scr/index.scr", "something else entirely");
  job_.checkpoint({1});
  EXPECT_THAT(job_.said(), HasSubstr("index.scr: it is not in SCR's format"));
  EXPECT_TRUE(path_exists(job_.prefix() / "step.1/rank0.0"));
}

}  // namespace
}  // namespace davit::ckpt::testing
