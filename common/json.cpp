#include "common/json.h"

namespace davit {
namespace {

constexpr int kDeepestJson = 16;

// The library could tell through a callback, but then takes quadratic time over a list of objects.
bool nests_too_deeply(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (std::size_t at = 0; at < text.size() && depth <= kDeepestJson; ++at) {
    const char c = text[at];
    if (c == '"') quoted = !quoted;
    if (quoted && c == '\\') ++at;
    if (!quoted && (c == '[' || c == '{')) ++depth;
    if (!quoted && (c == ']' || c == '}')) --depth;
  }
  return depth > kDeepestJson;
}

}  // namespace

Result<Json> parse_json_object(std::string_view text) {
  if (nests_too_deeply(text)) {
    return fail(ErrorKind::invalid, "nested more than {} levels deep", kDeepestJson);
  }
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) return fail(ErrorKind::invalid, "not a JSON object");
  return json;
}

std::string to_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Result<Json> read_versioned(const Path& path, int version) {
  const std::string text = TRY(read_file(path));
  Json json = TRY(about(path.native(), parse_json_object(text)));
  if (!json["version"].is_number_integer()) {
    return fail(ErrorKind::invalid, "{}: no format version", path.native());
  }
  if (json["version"] > version) {
    return fail(ErrorKind::conflict,
                "{} has format {} and this release knows up to {}; upgrade Davit", path.native(),
                to_text(json["version"]), version);
  }
  return json;
}

Result<> write_versioned(const Path& path, int version, Json content, mode_t mode) {
  content["version"] = version;
  return replace_file(path, to_text(content) + "\n", mode);
}

}  // namespace davit
