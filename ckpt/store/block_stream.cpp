#include "ckpt/store/block_stream.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace davit::ckpt {
namespace {

constexpr std::int64_t kNanosecondsASecond = 1'000'000'000;

// Whatever keeps stored data from being read, the remedy is to take it from elsewhere.
Failure as_damage(Error error) { return fail(Error{ErrorKind::invalid, std::move(error.message)}); }

}  // namespace

BlockStream::BlockStream(std::vector<Extent> extents, Sums sums)
    : extents_(std::move(extents)),
      starts_{0},
      sums_(std::move(sums)),
      sums_known_(!sums_.empty()) {
  for (const Extent& extent : extents_) starts_.push_back(starts_.back() + extent.size);
  sums_.resize(blocks_in(size()));
}

std::size_t BlockStream::extent_at(std::uint64_t position) const {
  return std::ranges::upper_bound(starts_, position) - starts_.begin() - 1;
}

Result<> BlockStream::transfer(std::uint64_t block, char* bytes, bool writing) {
  // A rank may have more files than it may have descriptors.
  constexpr std::size_t kMostOpen = 32;
  std::uint64_t position = block * kBlockSize;
  const std::uint64_t end = position + block_length(block);
  while (position < end) {
    const std::size_t index = extent_at(position);
    const Extent& extent = extents_[index];
    if (!open_.contains(index)) {
      if (open_.size() == kMostOpen) open_.clear();
      open_.emplace(index, TRY(open_file(extent.path, writing ? O_WRONLY : O_RDONLY)));
    }
    const int fd = open_[index].get();
    const std::size_t wanted = std::min(end, starts_[index + 1]) - position;
    const auto offset = static_cast<off_t>(extent.offset + position - starts_[index]);
    const ssize_t count = TEMP_FAILURE_RETRY(writing ? ::pwrite(fd, bytes, wanted, offset)
                                                     : ::pread(fd, bytes, wanted, offset));
    if (count < 0) {
      return fail_errno("cannot {} {}", writing ? "write" : "read", extent.path.native());
    }
    if (count == 0) return fail("{} is cut short", extent.path.native());
    bytes += count;
    position += count;
  }
  return {};
}

Result<> BlockStream::check(std::uint64_t block, const char* bytes) {
  const std::uint64_t sum = checksum({bytes, block_length(block)});
  if (!sums_known_) sums_[block] = sum;
  if (sums_[block] == sum) return {};
  const std::size_t first = extent_at(block * kBlockSize);
  const bool several = first != extent_at(block * kBlockSize + block_length(block) - 1);
  return fail(ErrorKind::invalid, "{}{} fails its checksum", extents_[first].path.native(),
              several ? ", or a file after it," : "");
}

Result<> BlockStream::read(std::uint64_t block, char* into) {
  if (auto read = transfer(block, into, false); !read) return as_damage(read.error());
  return check(block, into);
}

Result<> BlockStream::write(std::uint64_t block, char* from) {
  TRY(check(block, from));
  return transfer(block, from, true);
}

Result<> BlockStream::read_all() {
  std::vector<char> buffer(std::min(size(), kBlockSize));
  for (std::uint64_t block = 0; block < sums_.size(); ++block) TRY(read(block, buffer.data()));
  return {};
}

Result<> PlainCopier::copy(BlockStream& from, BlockStream& to) const {
  std::vector<char> buffer(std::min(from.size(), kBlockSize));
  for (std::uint64_t block = 0; block < blocks_in(from.size()); ++block) {
    TRY(from.read(block, buffer.data()));
    TRY(to.write(block, buffer.data()));
  }
  return {};
}

Result<IncomingFiles> IncomingFiles::expect(const Path& staging, Path root,
                                            std::vector<File> files) {
  TRY(make_user_folder(staging));
  IncomingFiles incoming(std::move(root), std::move(files));
  const std::string stem = fmt::format("staged.{:08x}{:08x}", random_token(), random_token());
  for (const File& file : incoming.files_) {
    const Path path = staging / fmt::format("{}.{}", stem, incoming.staged_.size());
    TRY(open_file(path, O_WRONLY | O_CREAT | O_EXCL, 0600));
    incoming.staged_.push_back({path, file.size});
  }
  return incoming;
}

Result<IncomingFiles> IncomingFiles::copy_of(const Path& from, const Path& to) {
  const File file = TRY(describe_file(from, to.filename()));
  IncomingFiles incoming = TRY(expect(to.parent_path(), to.parent_path(), {file}));
  BlockStream source({{from, file.size}}, {});
  BlockStream target = incoming.stream({});
  TRY(PlainCopier().copy(source, target));
  return incoming;
}

IncomingFiles::~IncomingFiles() {
  for (const Extent& extent : staged_) remove_file(extent.path);
}

Result<> IncomingFiles::commit() {
  for (std::size_t i = 0; i < files_.size(); ++i) {
    const File& file = files_[i];
    const timespec time{file.modified_ns / kNanosecondsASecond,
                        file.modified_ns % kNanosecondsASecond};
    const std::array<timespec, 2> times{time, time};
    // Some file systems keep neither, and the content is what counts.
    ::utimensat(AT_FDCWD, staged_[i].path.c_str(), times.data(), 0);
    ::chmod(staged_[i].path.c_str(), file.mode | S_IRUSR);
    TRY(sync_file(staged_[i].path));
    TRY(move_file(staged_[i].path, root_ / file.name));
  }
  staged_.clear();
  return {};
}

Result<File> describe_file(const Path& path, std::string name) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return fail_errno("cannot find {}", path.native());
  if (!S_ISREG(status.st_mode)) return fail("{} is not a regular file", path.native());
  return File{std::move(name), static_cast<std::uint64_t>(status.st_size), status.st_mode & 0777,
              status.st_mtim.tv_sec * kNanosecondsASecond + status.st_mtim.tv_nsec};
}

Result<> check_sizes(const std::vector<Extent>& extents) {
  for (const Extent& extent : extents) {
    const auto found = describe_file(extent.path, "");
    if (!found) return as_damage(found.error());
    if (found->size != extent.size) {
      return fail(ErrorKind::invalid, "{} has {} bytes instead of {}", extent.path.native(),
                  found->size, extent.size);
    }
  }
  return {};
}

Result<> make_user_folder(const Path& folder) {
  if (folder.empty() || path_exists(folder)) return {};
  if (folder.has_relative_path()) TRY(make_user_folder(folder.parent_path()));
  if (::mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) {
    return fail_errno("cannot create {}", folder.native());
  }
  return {};
}

void start_writeback(const Path& path) {
  if (const auto fd = open_file(path, O_RDONLY))
    ::sync_file_range(fd->get(), 0, 0, SYNC_FILE_RANGE_WRITE);
}

Result<> sync_file(const Path& path) {
  const Fd fd = TRY(open_file(path, O_RDONLY));
  if (::fsync(fd.get()) != 0 && errno != EINVAL) {
    return fail_errno("cannot write {}", path.native());
  }
  return {};
}

Result<> move_file(const Path& from, const Path& to) {
  TRY(make_user_folder(to.parent_path()));
  if (::rename(from.c_str(), to.c_str()) == 0) return {};
  if (errno != EXDEV) return fail_errno("cannot write {}", to.native());

  // A folder of the prefix can be a link to another file system.
  IncomingFiles incoming = TRY(IncomingFiles::copy_of(from, to));
  TRY(incoming.commit());
  remove_file(from);
  return {};
}

void remove_tree(const Path& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) return;
  if (!S_ISDIR(status.st_mode)) return remove_file(path);
  for (const Path& entry : list_folder(path)) remove_tree(entry);
  ::rmdir(path.c_str());
}

}  // namespace davit::ckpt
