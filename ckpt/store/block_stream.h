// Reading and writing by blocks, each against its checksum.
#pragma once

#include <map>

#include "ckpt/store/model.h"

namespace davit::ckpt {

struct Extent {
  Path path;
  std::uint64_t size = 0;
  std::uint64_t offset = 0;  // In the file.
};

// A sequence of bytes that is spread over files: a part's data, or one piece of parity.
// If `sums` are given, each block that passes must match. If not, they are computed.
// Damage fails with `invalid`.
class BlockStream {
 public:
  BlockStream(std::vector<Extent> extents, Sums sums);

  std::uint64_t size() const { return starts_.back(); }
  std::uint64_t block_length(std::uint64_t block) const {
    return std::min(kBlockSize, size() - block * kBlockSize);
  }
  const Sums& sums() const { return sums_; }

  Result<> read(std::uint64_t block, char* into);
  // The files must exist.
  Result<> write(std::uint64_t block, char* from);
  Result<> read_all();

 private:
  Result<> transfer(std::uint64_t block, char* bytes, bool writing);
  Result<> check(std::uint64_t block, const char* bytes);
  std::size_t extent_at(std::uint64_t position) const;

  std::vector<Extent> extents_;
  std::vector<std::uint64_t> starts_;
  Sums sums_;
  bool sums_known_;
  std::map<std::size_t, Fd> open_;
};

// Carries data between a cache and the prefix. A file system that can do so by itself would have
// an implementation of its own. `from` and `to` hold the checksums that it must honour.
class Copier {
 public:
  virtual ~Copier() = default;
  virtual Result<> copy(BlockStream& from, BlockStream& to) const = 0;
};

class PlainCopier : public Copier {
 public:
  Result<> copy(BlockStream& from, BlockStream& to) const override;
};

// Files that appear under their names only once all their blocks have been written and checked.
class IncomingFiles {
 public:
  // They wait in `staging`, and go to `root`, which is on the same file system.
  static Result<IncomingFiles> expect(const Path& staging, Path root, std::vector<File> files);
  // A copy of `from`, which is to become `to`.
  static Result<IncomingFiles> copy_of(const Path& from, const Path& to);
  IncomingFiles(IncomingFiles&&) = default;
  ~IncomingFiles();

  BlockStream stream(Sums sums) const { return {staged_, std::move(sums)}; }
  Result<> commit();

 private:
  IncomingFiles(Path root, std::vector<File> files)
      : root_(std::move(root)), files_(std::move(files)) {}
  Path root_;
  std::vector<File> files_;
  std::vector<Extent> staged_;
};

Result<File> describe_file(const Path& path, std::string name);
// Fails with `invalid` unless each is a file of just that size.
Result<> check_sizes(const std::vector<Extent>& extents);

// Unlike make_folder, this honours the umask, as users expect of their own folders.
Result<> make_user_folder(const Path& folder);
// So that the disk works while the caller does something else before `sync_file`.
void start_writeback(const Path& path);
Result<> sync_file(const Path& path);
Result<> move_file(const Path& from, const Path& to);
// Follows no link.
void remove_tree(const Path& path);

}  // namespace davit::ckpt
