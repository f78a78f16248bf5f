#include "ckpt/store/kvtree.h"

#include <isa-l/crc.h>

#include "common/text.h"

namespace davit::ckpt {
namespace {

std::uint64_t big_endian(std::string_view bytes) {
  std::uint64_t number = 0;
  for (const unsigned char byte : bytes) number = number << 8 | byte;
  return number;
}

// A count, and then for each child its key, a NUL and its own children.
bool take_children(std::string_view& in, KvTree& tree, int depth) {
  constexpr int kDeepest = 32;
  if (in.size() < 4 || depth > kDeepest) return false;
  std::uint64_t count = big_endian(in.substr(0, 4));
  for (in.remove_prefix(4); count > 0; --count) {
    const std::size_t end = in.find('\0');
    if (end == std::string_view::npos) return false;
    KvTree& child = tree.children.emplace_back();
    child.key = in.substr(0, end);
    in.remove_prefix(end + 1);
    if (!take_children(in, child, depth + 1)) return false;
  }
  return true;
}

}  // namespace

const KvTree& KvTree::at(std::string_view name) const {
  static const KvTree none;
  const auto found = std::ranges::find(children, name, &KvTree::key);
  return found == children.end() ? none : *found;
}

std::string KvTree::text(std::string_view name) const {
  const std::vector<KvTree>& values = at(name).children;
  return values.empty() ? "" : values[0].key;
}

std::uint64_t KvTree::number(std::string_view name) const {
  return parse_integer<std::uint64_t>(text(name)).value_or(0);
}

Result<KvTree> parse_kvtree(std::string_view bytes) {
  // A magic number with a type and a version, the length, and flags. A CRC-32 may end the file.
  constexpr std::uint64_t kMagic = 0x951fc3f5'0001'0001;
  constexpr std::size_t kHeader = 20;
  constexpr std::size_t kCrc = 4;
  if (bytes.size() < kHeader || big_endian(bytes.substr(0, 8)) != kMagic) {
    return fail(ErrorKind::invalid, "it is not in SCR's format");
  }
  const std::uint64_t length = big_endian(bytes.substr(8, 8));
  if (length < kHeader + kCrc || length > bytes.size()) {
    return fail(ErrorKind::invalid, "it is cut short");
  }
  const bool has_crc = (big_endian(bytes.substr(16, 4)) & 1) != 0;
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  if (has_crc &&
      crc32_gzip_refl(0, data, length - kCrc) != big_endian(bytes.substr(length - kCrc, kCrc))) {
    return fail(ErrorKind::invalid, "it fails its checksum");
  }
  KvTree tree;
  std::string_view rest = bytes.substr(kHeader, length - kHeader);
  if (!take_children(rest, tree, 0)) return fail(ErrorKind::invalid, "it is cut short");
  return tree;
}

Result<KvTree> read_kvtree(const Path& file) {
  return about(file.native(), parse_kvtree(TRY(read_file(file))));
}

}  // namespace davit::ckpt
