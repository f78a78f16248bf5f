#include "ckpt/store/model.h"

#include <random>

#include "common/text.h"

namespace davit::ckpt {

std::string DatasetKey::folder_name() const { return fmt::format("dataset.{}.{:08x}", id, token); }

std::optional<DatasetKey> DatasetKey::of_folder(const Path& folder) {
  const Strings words = split(folder.filename().native(), ".");
  if (words.size() != 3) return std::nullopt;
  const DatasetKey key{parse_integer<std::uint64_t>(words[1]).value_or(0),
                       parse_integer<std::uint64_t>(words[2], 16).value_or(0)};
  return key.folder_name() == folder.filename() ? std::optional(key) : std::nullopt;
}

std::uint64_t Part::size() const {
  std::uint64_t total = 0;
  for (const File& file : files) total += file.size;
  return total;
}

std::string_view scheme_name(Scheme scheme) {
  switch (scheme) {
    case Scheme::partner:
      return "PARTNER";
    case Scheme::parity:
      return "XOR";
    case Scheme::reed_solomon:
      return "RS";
    default:
      return "SINGLE";
  }
}

std::uint64_t random_token() { return std::random_device()(); }

}  // namespace davit::ckpt
