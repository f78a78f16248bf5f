// The job's folder on the parallel file system. There is no index and there are no locks: each fact
// is one file that is replaced whole, and a dataset exists once its summary does.
#pragma once

#include <functional>

#include "ckpt/store/dataset_folder.h"
#include "common/text.h"

namespace davit::ckpt {

inline constexpr int kRanksInContainer = 1024;

struct Summary {
  static constexpr std::string_view kTag = "DVTCKSUM";
  Dataset dataset;
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;
  std::uint64_t names_sum = 0;  // Equal for datasets with the same file names.

  void add(const Part& part);
  static auto fields(auto& self) {
    return std::tie(self.dataset, self.files, self.bytes, self.names_sum);
  }
};

struct StoredPart {
  static constexpr std::string_view kTag = "DVTCKPRT";
  DatasetKey key;
  Part part;
  std::uint64_t container_offset = 0;

  static auto fields(auto& self) { return std::tie(self.key, self.part, self.container_offset); }
};

// How restarts from a checkpoint have fared, wherever it lies.
struct Verdict {
  static constexpr std::string_view kTag = "DVTCKVER";
  int attempts = 0;  // Restarts that began and never ended.
  bool rejected = false;

  static auto fields(auto& self) { return std::tie(self.attempts, self.rejected); }
};

// A wish that the job should stop, which holds once both conditions do.
struct Halt {
  static constexpr std::string_view kTag = "DVTCKHLT";
  std::int64_t after_ms = 0;
  int checkpoints = 0;  // Still to be taken.

  static auto fields(auto& self) { return std::tie(self.after_ms, self.checkpoints); }
};

// Whether that file of the dataset is to lie in the prefix under its own name.
bool is_published(const Dataset& dataset, const Path& name);

class Prefix {
 public:
  explicit Prefix(Path path) : path_(std::move(path)) {}

  const Path& path() const { return path_; }
  Path own() const { return path_ / kOwnFolder; }
  DatasetFolder folder(DatasetKey key) const { return {own(), key}; }
  bool written_by_llnl_scr() const;

  // Newest first, with those that are not whole.
  std::vector<DatasetKey> keys() const { return DatasetFolder::keys_in(own()); }
  // Fails with `not_found` unless the dataset was flushed to its end.
  Result<Summary> summary(DatasetKey key) const;
  std::vector<Summary> summaries() const;
  Result<StoredPart> read_part(DatasetKey key, int rank) const;
  Path container(DatasetKey key, int rank) const;
  // Where a file of a dataset that is not packed lies now.
  Path locate(const Dataset& dataset, const std::string& name) const;
  std::vector<Extent> extents(const Dataset& dataset, const StoredPart& stored) const;
  // Checks every block of one rank's data.
  Result<> verify(const Dataset& dataset, const StoredPart& stored) const;

  // Makes the dataset exist. Its data must be in place. `next` gives each rank's part in turn, and
  // is called for all of them even after an error.
  Result<> commit(const Dataset& dataset, const std::function<Result<StoredPart>(int)>& next) const;
  // The checksums of the names under which publishing the part would replace a file.
  Sums contested(const Dataset& dataset, const Part& part) const;
  // Comes between commit and publish, so that no other dataset is left with a wrong file. One that
  // this supersedes is dropped. Any other keeps its contested files, in its own folder.
  Result<> make_way(DatasetKey key, const Sums& contested) const;
  // Moves a committed part's files to the names that the application gave.
  Result<> publish(const Dataset& dataset, const Part& part) const;
  // Removes the scaffolding, once all parts are published.
  void finish(DatasetKey key) const;
  bool is_unfinished(DatasetKey key) const;

  // Forgets a dataset. What it has published stays.
  void drop(DatasetKey key) const;
  // Also removes the published files that no other dataset names.
  void erase(const Dataset& dataset) const;
  // Removes the flushes that `newest` has overtaken and, unless `keep` is 0, all but that many
  // checkpoints of each number of ranks.
  void prune(DatasetKey newest, int keep) const;

  Verdict verdict(DatasetKey key) const;
  Result<> set_verdict(DatasetKey key, const Verdict& verdict) const;
  // No checkpoint up to this id is offered, because a run has ended for good.
  std::uint64_t finished_id() const;
  Result<> set_finished_id(std::uint64_t id) const;
  // Fails with `not_found` if there is none.
  Result<Halt> halt() const;
  Result<> set_halt(const std::optional<Halt>& halt) const;

 private:
  Path verdict_path(DatasetKey key) const;
  Strings published_names(const Dataset& dataset) const;
  bool supersedes(const Summary& newer, const Summary& older) const;
  Path path_;
};

}  // namespace davit::ckpt
