// A snapshot file: a header, the on-chip bits, the bytes of each window, and a SHA-256 of them all.
// It holds values only. Their places are in the map, so a snapshot cannot name another.
#pragma once

#include "common/sha256.h"
#include "fpga/state/plan.h"

namespace davit::fpga {

// Writes to any descriptor, in order.
class SnapshotWriter {
 public:
  static Result<SnapshotWriter> start(const StatePlan& plan, const Fd& out);
  Result<> add(std::string_view bytes);
  // Until this, the file is not a snapshot.
  Result<> finish();

 private:
  explicit SnapshotWriter(const Fd& out) : out_(&out) {}
  const Fd* out_;
  Sha256 hash_;
};

// Reads a regular file from its start, whatever the descriptor's position.
class SnapshotReader {
 public:
  // Fails with `invalid` on a snapshot of another part, image or map, and on the wrong size.
  static Result<SnapshotReader> start(const StatePlan& plan, const Fd& in);
  Result<std::string> take(std::size_t size);
  // Reads what is left, and fails unless all that was read has the right checksum.
  Result<> finish();

 private:
  SnapshotReader(const Fd& in, std::uint64_t size) : in_(&in), size_(size) {}
  const Fd* in_;
  std::uint64_t size_;
  std::uint64_t at_ = 0;
  Sha256 hash_;
};

}  // namespace davit::fpga
