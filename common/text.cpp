#include "common/text.h"

#include <fmt/format.h>

#include <array>
#include <cctype>
#include <numeric>

namespace davit {
namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

// The length of the printable UTF-8 character at the start of `text`, or 0.
std::size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const std::size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  std::uint32_t point = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    point = point << 6 | (next & 0x3f);
  }
  constexpr std::array<std::uint32_t, 3> kLeast{0xa0, 0x800, 0x10000};
  const bool surrogate = point >= 0xd800 && point <= 0xdfff;
  // Unicode's own line breaks, and the controls that make text run backwards.
  const bool control = (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
  const bool in_range = point >= kLeast.at(length - 2) && point <= 0x10ffff;
  return in_range && !surrogate && !control ? length : 0;
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const auto first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

Strings split(std::string_view text, std::string_view separators) {
  Strings pieces;
  while (!text.empty()) {
    const auto end = std::min(text.find_first_of(separators), text.size());
    if (end > 0) pieces.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string join(const Strings& pieces, std::string_view separator) {
  return fmt::format("{}", fmt::join(pieces, separator));
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::string to_hex(std::string_view bytes) {
  std::string hex;
  for (const char byte : bytes) hex += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return hex;
}

std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    const bool plain =
        (c >= '-' && c <= '9') || (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z') || c == '_';
    encoded += plain ? std::string(1, c) : "%" + to_hex({&c, 1});
  }
  return encoded;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    const auto code = text[0] == '%' && text.size() >= 3
                          ? parse_integer<std::uint8_t>(text.substr(1, 2), 16)
                          : std::nullopt;
    decoded += code ? static_cast<char>(*code) : text[0];
    text.remove_prefix(code ? 3 : 1);
  }
  return decoded;
}

std::string printable(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    const bool blank = text[0] == '\n' || text[0] == '\t';
    safe += length > 0 ? text.substr(0, length) : blank ? " " : "?";
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return safe;
}

std::string did_you_mean(std::string_view given, const Strings& choices) {
  constexpr std::size_t kLongestCompared = 128;
  std::size_t least = std::max<std::size_t>(2, given.size() / 4) + 1;
  std::string hint;
  for (const auto& choice : choices) {
    const std::size_t distance = edit_distance(given.substr(0, kLongestCompared), choice);
    if (distance >= least) continue;
    least = distance;
    hint = fmt::format(R"(; did you mean "{}"?)", choice);
  }
  return hint;
}

std::optional<std::string> option_value(const Strings& words, std::string_view option) {
  std::optional<std::string> value;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == option && word + 1 != words.end()) value = word[1];
    if (word->starts_with(std::string(option) + "=")) value = word->substr(option.size() + 1);
  }
  return value;
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_bytes(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  auto amount = static_cast<double>(bytes) / 1024;
  for (const char* unit : {"KiB", "MiB", "GiB"}) {
    if (amount < 1024) return fmt::format("{:.1f} {}", amount, unit);
    amount /= 1024;
  }
  return fmt::format("{:.1f} TiB", amount);
}

}  // namespace davit
