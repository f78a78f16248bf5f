#pragma once

#include "ckpt/store/block_stream.h"

namespace davit::ckpt {

// What one cache holds of one dataset. The dataset's folder in the prefix has the same layout.
class DatasetFolder {
 public:
  DatasetFolder(const Path& parent, DatasetKey key)
      : path_(parent / key.folder_name()), key_(key) {}
  // Newest first.
  static std::vector<DatasetKey> keys_in(const Path& parent);

  const Path& path() const { return path_; }
  Path files() const { return path_ / "files"; }
  Path parity_path(int part, int slot) const;
  // Where parity is written, and where it returns for reuse: overwriting a file in memory is
  // several times as fast as filling a new one.
  Path spare_path(int part, int slot) const;

  // The parts that have a record, good or not.
  std::vector<int> parts() const;
  Result<Record> read_record(int part) const;
  Result<> write_record(const Record& record, Survives survives) const;
  // From the first good record.
  std::optional<Record> any_record() const;

  std::vector<Extent> extents(const Part& part) const;
  BlockStream data(const Part& part) const { return {extents(part), part.sums}; }
  Extent parity_extent(const Record& record, int slot) const;
  BlockStream parity(const Record& record, int slot) const;
  Result<IncomingFiles> expect(std::vector<File> files) const;

  // A part without checksums has only its files' times to vouch for it. Call this after reading.
  Result<> check_untouched(const Part& part) const;
  // Reads all the data. Computes the checksums if there are none yet.
  Result<> verify_data(Part& part) const;
  Result<> verify_parity(const Record& record) const;
  // Copies the part's files to another folder, and checks them on the way.
  Result<> copy_data(Part& part, const DatasetFolder& to, const Copier& copier) const;

  // Its parity becomes spare, unless another thread may be writing the spares.
  enum class Parity { reuse, remove };
  void remove_part(int part, Parity parity = Parity::reuse) const;
  // Output that has reached the prefix once is owed no more, though it may be replaced there.
  void mark_flushed() const;
  bool was_flushed() const { return path_exists(path_ / "flushed"); }

 private:
  Path record_path(int part) const;
  Path path_;
  DatasetKey key_;
};

// Fails on a name that would lead out of a folder.
Result<> check_names(const Part& part);

}  // namespace davit::ckpt
