#include "common/json.h"

namespace davit {

Result<Json> parse_json_object(std::string_view text) {
  constexpr int kDeepest = 16;
  bool too_deep = false;
  const auto watch_depth = [&](int depth, Json::parse_event_t, Json&) {
    too_deep = too_deep || depth > kDeepest;
    return !too_deep;
  };
  Json json = Json::parse(text, watch_depth, /*allow_exceptions=*/false);
  if (too_deep || !json.is_object()) return fail(ErrorKind::invalid, "not a JSON object");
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
