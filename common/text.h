#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace davit {

using Strings = std::vector<std::string>;

std::string_view trim(std::string_view text);
// Splits at any of `separators`, and leaves out empty pieces.
Strings split(std::string_view text, std::string_view separators);
std::string join(const Strings& pieces, std::string_view separator);
std::string lowercase(std::string_view text);
std::string to_hex(std::string_view bytes);

// %XX for all but letters, digits and "/._-", and back.
std::string percent_encoded(std::string_view text);
std::string percent_decoded(std::string_view text);

// Replaces control characters and broken UTF-8, so that outside text cannot forge a log line,
// steer a terminal, or be refused by JSON and Protobuf.
std::string printable(std::string_view text);

// `; did you mean "x"?` if one of `choices` is close to `given`, else nothing.
std::string did_you_mean(std::string_view given, const Strings& choices);

// The last value that `words` give a long option, as `--name=value` or as `--name value`.
std::optional<std::string> option_value(const Strings& words, std::string_view option);

// "1 card", "2 cards".
std::string counted(std::uint64_t count, std::string_view noun);
// "512 B", "1.5 MiB".
std::string format_bytes(std::uint64_t bytes);

// The whole of `text` as a number.
template <class Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  Integer value{};
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), value, base);
  if (error != std::errc() || rest != text.end()) return std::nullopt;
  return value;
}

template <class Range, class Value>
bool contains(const Range& range, const Value& value) {
  return std::find(range.begin(), range.end(), value) != range.end();
}

}  // namespace davit
