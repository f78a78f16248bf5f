#include "ckpt/program/written_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "ckpt/program/file_parts.h"
#include "ckpt/store/block_stream.h"

namespace davit::ckpt::program {
namespace {

// A small file is copied in any case: it may be on the node's own disk, or be emptied by the
// script.
constexpr std::uint64_t kAlwaysCopied = 16 << 20;

Result<WrittenFile> save_file(const OpenForWriting& open, const Path& copy) {
  const Fd source = TRY(open_file(open.path, O_RDONLY));
  WrittenFile file{open.path, TRY(describe_file(open.path, "")).mode, TRY(tail_of(source)),
                   open.only_grows};
  if (file.only_grows && file.tail.size > kAlwaysCopied) return file;
  file.copy = copy.filename();
  TRY(copy_part(source, 0, file.tail.size, TRY(open_file(copy, O_WRONLY | O_CREAT, 0600))));
  return file;
}

Result<> cut_back(const Fd& target, const WrittenFile& file, const Path& undone) {
  if (size_of(target) == file.tail.size) return {};
  TRY(make_user_folder(undone));
  const Fd aside =
      TRY(open_file(undone / Path(file.path).filename(), O_WRONLY | O_CREAT | O_APPEND, 0600));
  TRY(copy_part(target, file.tail.size, size_of(target), aside));
  return cut_at(target, file.tail.size);
}

}  // namespace

Result<std::vector<WrittenFile>> save_files(const std::vector<OpenForWriting>& files,
                                            const Path& checkpoint) {
  std::vector<WrittenFile> saved;
  for (const OpenForWriting& file : files) {
    const Path copy = checkpoint / fmt::format("file.{}", saved.size());
    saved.push_back(TRY(about("cannot save " + file.path.native(), save_file(file, copy))));
  }
  return saved;
}

Result<> sync_uncopied(const std::vector<WrittenFile>& files) {
  for (const WrittenFile& file : files) {
    if (file.copy.empty()) TRY(sync_file(file.path));
  }
  return {};
}

Result<> put_back(const WrittenFile& file, const Path& checkpoint, const Path& undone) {
  const bool is_copied = !file.copy.empty();
  if (is_copied) TRY(make_user_folder(Path(file.path).parent_path()));
  const Fd target = TRY(open_file(file.path, O_RDWR | (is_copied ? O_CREAT : 0), 0600));
  ::fchmod(target.get(), file.mode);
  if (file.only_grows && still_has(target, file.tail)) return cut_back(target, file, undone);
  if (!is_copied) return fail("it no longer begins with what it held at the checkpoint");
  TRY(copy_part(TRY(open_file(checkpoint / file.copy, O_RDONLY)), 0, file.tail.size, target));
  return cut_at(target, file.tail.size);
}

}  // namespace davit::ckpt::program
