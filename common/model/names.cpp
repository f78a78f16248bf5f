#include "common/model/names.h"

#include <algorithm>
#include <cctype>

#include "common/text.h"

namespace davit {

Result<FirmwareId> FirmwareId::parse(std::string_view text) {
  const auto at = text.find('@');
  FirmwareId id{.name = std::string(text.substr(0, at))};
  TRY(check_name("firmware name", id.name));
  if (at != std::string_view::npos) {
    id.version = text.substr(at + 1);
    TRY(check_name("firmware version", id.version));
  }
  return id;
}

Result<> check_name(std::string_view what, std::string_view name) {
  constexpr std::size_t kLongest = 64;
  const auto is_alnum = [](unsigned char c) { return c < 0x80 && std::isalnum(c) != 0; };
  const auto is_allowed = [&](char c) { return is_alnum(c) || c == '_' || c == '.' || c == '-'; };
  if (!name.empty() && name.size() <= kLongest && is_alnum(name[0]) &&
      std::ranges::all_of(name, is_allowed)) {
    return {};
  }
  return fail(ErrorKind::invalid,
              R"("{}" is not a valid {}: use up to {} letters, digits, '_', '.' and '-', )"
              "starting with a letter or digit",
              printable(name.substr(0, 2 * kLongest)), what, kLongest);
}

Result<> check_digest(std::string_view text) {
  if (text.size() == 64 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos) {
    return {};
  }
  return fail(ErrorKind::invalid, R"("{}" is not a SHA-256 digest)", printable(text.substr(0, 80)));
}

}  // namespace davit
