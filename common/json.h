#pragma once

#include <nlohmann/json.hpp>

#include <optional>

#include "common/os/files.h"
#include "common/result.h"

template <class T>
struct nlohmann::adl_serializer<std::optional<T>> {
  template <class AnyJson>
  static void to_json(AnyJson& out, const std::optional<T>& value) {
    out = value ? AnyJson(*value) : AnyJson(nullptr);
  }
  template <class AnyJson>
  static void from_json(const AnyJson& in, std::optional<T>& value) {
    value = in.is_null() ? std::nullopt : std::optional<T>(in.template get<T>());
  }
};

namespace davit {

using Json = nlohmann::json;

// Fails on anything but an object, and on nesting that could exhaust the stack.
Result<Json> parse_json_object(std::string_view text);
std::string to_text(const Json& json, int indent = -1);

template <class T>
Result<T> decode(const Json& json) {
  try {
    return json.get<T>();
  } catch (const Json::exception& error) {
    return fail(ErrorKind::invalid, "unexpected content: {}", error.what());
  }
}

// A stored JSON object with a "version" member. Reading fails with `conflict` if a later release
// wrote the file, and with `invalid` if it is damaged.
Result<Json> read_versioned(const Path& path, int version);
Result<> write_versioned(const Path& path, int version, Json content, mode_t mode = 0644);

template <class T>
Result<T> read_versioned_as(const Path& path, int version) {
  return about(path.native(), decode<T>(TRY(read_versioned(path, version))));
}

}  // namespace davit
