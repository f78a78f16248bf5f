#pragma once

#include <cstdint>
#include <cstring>
#include <functional>

#include "common/os/files.h"

namespace davit::fpga {

struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::uint64_t end() const { return offset + size; }
  bool operator==(const Extent&) const = default;
};

// A regular file that is read in pieces, since an image can be larger than is wise to hold.
class ImageFile {
 public:
  static Result<ImageFile> open(const Path& path);

  std::uint64_t size() const { return size_; }
  Extent whole() const { return {0, size_}; }
  // Both fail with `invalid` if `extent` reaches past the end.
  Result<std::string> read(Extent extent) const;
  Result<> stream(Extent extent, const std::function<Result<>(std::string_view)>& take) const;
  // SHA-256.
  Result<std::string> digest(Extent extent) const;

 private:
  ImageFile(Fd fd, std::uint64_t size) : fd_(std::move(fd)), size_(size) {}
  Fd fd_;
  std::uint64_t size_;
};

// The first 32 of `digits` with a UUID's dashes. Empty unless they are hex, dashes aside.
std::string as_uuid(std::string_view digits);

template <class Plain>
Plain from_bytes(std::string_view bytes, std::size_t at = 0) {
  Plain value{};
  bytes.substr(at).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

}  // namespace davit::fpga
