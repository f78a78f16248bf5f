// The job's folder on the parallel file system. There is no index and there are no locks: each fact
// is one file that is replaced whole, and a dataset exists once its summary does.
#pragma once

#include <functional>

#include <set>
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

struct Choice {
  static constexpr std::string_view kTag = "DVTCKCUR";
  std::string job;
  std::string checkpoint;

  bool operator==(const Choice&) const = default;
  static auto fields(auto& self) { return std::tie(self.job, self.checkpoint); }
};

// Whether that file of the dataset is to lie in the prefix under its own name.
bool is_published(const Dataset& dataset, const Path& name);

// The tasks of a job array share the prefix, and each keeps its records in a folder of its own.
class Prefix {
 public:
  // `address` is the prefix's path, or what `address()` gave.
  explicit Prefix(const Path& address);
  Prefix(Path path, std::string task) : path_(std::move(path)), task_(std::move(task)) {}

  const Path& path() const { return path_; }
  const std::string& task() const { return task_; }
  // Names both to workers and scavengers.
  Path address() const { return task_.empty() ? path_ : own(); }
  Path own() const;
  DatasetFolder folder(DatasetKey key) const { return {own(), key}; }
  std::vector<Prefix> tasks() const;
  Prefix of_plain_runs() const { return {path_, ""}; }
  // Gives this task the records of a release that did not tell tasks apart, if there are such.
  Result<> inherit_records() const;

  // A number that changes when the user deletes the records. Zero if there are none.
  Result<std::uint64_t> identity() const;
  Result<> set_identity(std::uint64_t identity) const;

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
  // Moves a committed part's files to the names that the application gave. A task's checkpoint is
  // linked there instead, since other tasks may use the same names.
  Result<> publish(const Dataset& dataset, const Part& part) const;
  // Removes the scaffolding, once all parts are published.
  void finish(DatasetKey key) const;
  bool is_unfinished(DatasetKey key) const;

  // A dataset that LLNL's SCR wrote is never superseded or pruned.
  bool is_imported(DatasetKey key) const;
  Result<> mark_imported(DatasetKey key) const;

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
  bool is_finished(DatasetKey key) const;
  // SCR_CURRENT counts once in a job.
  bool was_chosen(const Choice& choice) const;
  Result<> set_chosen(const Choice& choice) const;
  // One for all tasks. Fails with `not_found` if there is none.
  Result<Halt> halt() const;
  Result<> set_halt(const std::optional<Halt>& halt) const;

 private:
  Path verdict_path(DatasetKey key) const;
  Strings published_names(const Dataset& dataset) const;
  bool supersedes(const Summary& newer, const Summary& older) const;
  Result<> keep_files(const Dataset& dataset, bool superseded,
                      std::set<std::uint64_t>& ownerless) const;
  bool is_linked(const Dataset& dataset) const { return !task_.empty() && dataset.is_checkpoint(); }
  bool was_unlinked(const Dataset& dataset) const;

  Path path_;
  std::string task_;
};

}  // namespace davit::ckpt
