#include "fpga/formats/image_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/sha256.h"
#include "common/text.h"

namespace davit::fpga {

Result<ImageFile> ImageFile::open(const Path& path) {
  // Without O_NONBLOCK, a FIFO would hang the caller.
  Fd fd = TRY(open_file(path, O_RDONLY | O_NONBLOCK));
  struct stat status{};
  if (::fstat(fd.get(), &status) != 0) return fail_errno("cannot read {}", path.native());
  if (!S_ISREG(status.st_mode)) return fail(ErrorKind::invalid, "not a regular file");
  return ImageFile(std::move(fd), status.st_size);
}

Result<std::string> ImageFile::read(Extent extent) const {
  if (extent.offset > size_ || extent.size > size_ - extent.offset) {
    return fail(ErrorKind::invalid, "truncated: it ends after {} bytes; copy it again", size_);
  }
  std::string bytes(extent.size, '\0');
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = ::pread(fd_.get(), bytes.data() + done, bytes.size() - done,
                                  static_cast<off_t>(extent.offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return fail_errno("cannot read the image");
    if (count == 0) return fail(ErrorKind::invalid, "it shrank while it was being read");
    done += count;
  }
  return bytes;
}

Result<> ImageFile::stream(Extent extent,
                           const std::function<Result<>(std::string_view)>& take) const {
  constexpr std::uint64_t kPiece = 1 << 20;
  for (std::uint64_t at = extent.offset; at < extent.end(); at += kPiece) {
    const std::string piece = TRY(read({at, std::min(kPiece, extent.end() - at)}));
    TRY(take(piece));
  }
  return {};
}

Result<std::string> ImageFile::digest(Extent extent) const {
  Sha256 hash;
  TRY(stream(extent, [&](std::string_view piece) {
    hash.add(piece);
    return Result<>();
  }));
  return hash.finish();
}

std::string as_uuid(std::string_view digits) {
  std::string text = lowercase(digits);
  std::erase(text, '-');
  if (text.size() < 32 || text.find_first_not_of("0123456789abcdef") != std::string::npos) {
    return "";
  }
  text.resize(32);
  for (const std::size_t at : {8, 13, 18, 23}) text.insert(at, "-");
  return text;
}

}  // namespace davit::fpga
