// Matrices that were folded ahead of time. docs/rtc-formats.md has the layout.
#pragma once

#include "common/os/files.h"
#include "rtc/core/fold.h"

namespace davit::rtc {

// The file appears whole or not at all.
class PackWriter {
 public:
  static Result<PackWriter> create(const Path& path);

  // For each rank, in order.
  Result<> append(const Model& model, Shard rank, const Folded& folded);
  Result<> commit() { return file_.commit(path_, Survives::power_loss); }

 private:
  PackWriter(Path path, StagedFile file) : path_(std::move(path)), file_(std::move(file)) {}

  Path path_;
  StagedFile file_;
};

// By its first bytes, whatever its name.
bool is_pack(const Path& path);

struct PackSummary {
  int actuators;
  Precision precision;
};
Result<PackSummary> summarise_pack(const Path& path);

// The matrices are the file's own pages, as `hold_file` gives them.
// Refuses one that is damaged, or was made for other sensors or ranks.
Result<Folded> read_pack(const Path& path, const Model& model, const Plan& plan, Shard rank);

}  // namespace davit::rtc
