// A program's checkpoints, as datasets of one rank in its job's folder.
#pragma once

#include "ckpt/store/prefix.h"

namespace davit::ckpt::program {

class Checkpoints {
 public:
  explicit Checkpoints(const Path& job_folder) : prefix_(job_folder, "") {}

  Path files(const Dataset& dataset) const { return prefix_.folder(dataset.key).files(); }
  bool any() const;

  // Makes the empty folder of its files.
  Result<Dataset> begin(const std::string& name) const;
  // Makes it a checkpoint. Only then are all but the newest two removed.
  Result<> commit(const Dataset& dataset) const;
  void discard(const Dataset& dataset) const { prefix_.drop(dataset.key); }

  // Reads every block. What is damaged is passed over and added to `damage`. Anything else that
  // keeps a checkpoint from being read is a failure.
  Result<std::optional<Dataset>> newest_good(Strings& damage) const;
  void remove_after(DatasetKey key) const;

  // An empty file, which is there while the program has done nothing since that checkpoint.
  Path end_mark(const Dataset& dataset) const {
    return prefix_.folder(dataset.key).path() / "ended";
  }

 private:
  Prefix prefix_;
};

}  // namespace davit::ckpt::program
