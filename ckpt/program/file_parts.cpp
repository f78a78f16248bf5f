#include "ckpt/program/file_parts.h"

#include <sys/stat.h>
#include <unistd.h>

namespace davit::ckpt::program {
namespace {

constexpr std::uint64_t kTailBytes = 4096;
constexpr std::uint64_t kPieceBytes = 1 << 20;

Result<Tail> tail_before(const Fd& file, std::uint64_t end) {
  const std::uint64_t length = std::min(end, kTailBytes);
  return Tail{end, checksum(TRY(read_part(file, end - length, length)))};
}

}  // namespace

std::uint64_t size_of(const Fd& file) {
  struct stat status{};
  return ::fstat(file.get(), &status) == 0 ? status.st_size : 0;
}

Result<std::string> read_part(const Fd& file, std::uint64_t start, std::uint64_t length) {
  std::string bytes(length, '\0');
  const ssize_t got = ::pread(file.get(), bytes.data(), length, static_cast<off_t>(start));
  if (got < 0) return fail_errno("cannot read");
  bytes.resize(got);
  return bytes;
}

Result<> for_each_piece(const Fd& file, std::uint64_t start, std::uint64_t end,
                        const std::function<Result<>(std::string_view)>& use) {
  while (start < end) {
    const std::string piece = TRY(read_part(file, start, std::min(end - start, kPieceBytes)));
    if (piece.empty()) return fail(ErrorKind::invalid, "it is cut short");
    TRY(use(piece));
    start += piece.size();
  }
  return {};
}

Result<> copy_part(const Fd& from, std::uint64_t start, std::uint64_t end, const Fd& to) {
  return for_each_piece(from, start, end,
                        [&](std::string_view piece) { return write_all(to, piece); });
}

Result<> cut_at(const Fd& file, std::uint64_t size) {
  if (::ftruncate(file.get(), static_cast<off_t>(size)) != 0) return fail_errno("cannot shorten");
  ::lseek(file.get(), 0, SEEK_END);
  return {};
}

Result<Tail> tail_of(const Fd& file) { return tail_before(file, size_of(file)); }

bool still_has(const Fd& file, const Tail& tail) {
  return size_of(file) >= tail.size && tail_before(file, tail.size) == tail;
}

}  // namespace davit::ckpt::program
