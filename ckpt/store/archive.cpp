#include "ckpt/store/archive.h"

#include <isa-l/crc64.h>

namespace davit::ckpt {

std::uint64_t checksum(std::string_view bytes, std::uint64_t before) {
  return crc64_ecma_refl(before, reinterpret_cast<const unsigned char*>(bytes.data()),
                         bytes.size());
}

std::string wrap(std::string_view tag, std::string_view content) {
  std::string bytes = std::string(tag) + pack(kFormatVersion);
  bytes += content;
  return bytes + pack(checksum(bytes));
}

Result<std::string_view> unwrap(std::string_view tag, std::string_view bytes) {
  constexpr std::size_t kWord = 8;
  if (bytes.size() < 3 * kWord) return fail(ErrorKind::invalid, "it is cut short");
  const std::string_view covered = bytes.substr(0, bytes.size() - kWord);
  if (!bytes.starts_with(tag) || !bytes.ends_with(pack(checksum(covered)))) {
    return fail(ErrorKind::invalid, "it fails its checksum");
  }
  const auto version = TRY(unpack<std::uint64_t>(bytes.substr(kWord)));
  if (version > kFormatVersion) {
    return fail(ErrorKind::conflict, "it has format {} and this release knows {}; upgrade Davit",
                version, kFormatVersion);
  }
  return covered.substr(2 * kWord);
}

}  // namespace davit::ckpt
