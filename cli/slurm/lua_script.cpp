#include "cli/slurm/lua_script.h"

#include <algorithm>
#include <cctype>

namespace davit::cli {
namespace {

// The length of the [[text]] or [=[text]=] at the start of `rest`, or 0.
std::size_t long_bracket_length(std::string_view rest) {
  const std::size_t second = rest.find_first_not_of('=', 1);
  if (!rest.starts_with('[') || second == std::string_view::npos || rest[second] != '[') return 0;
  const std::string closer = "]" + std::string(second - 1, '=') + "]";
  const std::size_t found = rest.find(closer);
  return found == std::string_view::npos ? rest.size() : found + closer.size();
}

bool is_of_a_name(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

// A comment, a string, a word, or else one character.
std::string_view first_token(std::string_view rest) {
  if (rest.starts_with("--")) {
    const std::size_t block = long_bracket_length(rest.substr(2));
    return rest.substr(0, block > 0 ? block + 2 : rest.find('\n'));
  }
  if (rest[0] == '"' || rest[0] == '\'') {
    std::size_t end = 1;
    while (end < rest.size() && rest[end] != rest[0]) end += rest[end] == '\\' ? 2 : 1;
    return rest.substr(0, end + 1);
  }
  const std::size_t word = std::ranges::find_if_not(rest, is_of_a_name) - rest.begin();
  return rest.substr(0, std::max({word, long_bracket_length(rest), std::size_t{1}}));
}

}  // namespace

std::string lua_code(std::string_view script) {
  std::string code;
  while (code.size() < script.size()) {
    const std::string_view token = first_token(script.substr(code.size()));
    token.starts_with("--") ? code.append(token.size(), ' ') : code.append(token);
  }
  return code;
}

std::optional<std::size_t> closing_return(std::string_view script) {
  int depth = 0;
  for (std::size_t at = 0; at < script.size();) {
    const std::string_view token = first_token(script.substr(at));
    if (token == "return" && depth == 0) return at;
    if (token == "function" || token == "do" || token == "if" || token == "repeat") ++depth;
    if (token == "end" || token == "until") --depth;
    at += token.size();
  }
  return std::nullopt;
}

}  // namespace davit::cli
