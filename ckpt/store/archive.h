// The encoding of all that is stored or sent. See docs/checkpoint-format.md.
//
// It is not JSON, because file names are arbitrary bytes and most of the content is checksums.
// A struct takes part by listing its members: static auto fields(auto& self) { return tie(...); }
#pragma once

#include <endian.h>

#include <cstdint>
#include <cstring>
#include <tuple>

#include "common/os/files.h"

namespace davit::ckpt {

inline constexpr std::uint64_t kFormatVersion = 1;

// CRC-64/XZ. `before` is that of the bytes which come before these.
std::uint64_t checksum(std::string_view bytes, std::uint64_t before = 0);

template <class T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

template <class T>
void append_packed(std::string& out, const T& value) {
  if constexpr (Number<T>) {
    const std::uint64_t word = htole64(static_cast<std::uint64_t>(value));
    out.append(reinterpret_cast<const char*>(&word), sizeof word);
  } else if constexpr (std::is_same_v<T, std::string>) {
    append_packed(out, value.size());
    out += value;
  } else if constexpr (requires { T::fields(value); }) {
    std::apply([&](const auto&... field) { (append_packed(out, field), ...); }, T::fields(value));
  } else {
    append_packed(out, value.size());
    for (const auto& item : value) append_packed(out, item);
  }
}

// Consumes the front of `in`. False if it ends too soon.
template <class T>
bool take_packed(std::string_view& in, T& value) {
  if constexpr (Number<T>) {
    std::uint64_t word = 0;
    if (in.size() < sizeof word) return false;
    std::memcpy(&word, in.data(), sizeof word);
    in.remove_prefix(sizeof word);
    value = static_cast<T>(le64toh(word));
    return true;
  } else if constexpr (requires { T::fields(value); }) {
    return std::apply([&](auto&... field) { return (take_packed(in, field) && ...); },
                      T::fields(value));
  } else {
    std::size_t count = 0;
    if (!take_packed(in, count) || count > in.size()) return false;
    if constexpr (std::is_same_v<T, std::string>) {
      value = in.substr(0, count);
      in.remove_prefix(count);
    } else {
      value.clear();
      while (value.size() < count) {
        if (!take_packed(in, value.emplace_back())) return false;
      }
    }
    return true;
  }
}

template <class T>
std::string pack(const T& value) {
  std::string bytes;
  append_packed(bytes, value);
  return bytes;
}

template <class T>
Result<T> unpack(std::string_view bytes) {
  T value{};
  if (!take_packed(bytes, value)) return fail(ErrorKind::invalid, "it is cut short");
  return value;
}

// Puts a tag of eight characters and the version before `content`, and a checksum after it.
std::string wrap(std::string_view tag, std::string_view content);
// Fails with `invalid` on damage, and with `conflict` if a later release wrote it.
Result<std::string_view> unwrap(std::string_view tag, std::string_view bytes);

template <class T>
std::string to_bytes(const T& value) {
  return wrap(T::kTag, pack(value));
}

template <class T>
Result<T> from_bytes(std::string_view bytes) {
  return unpack<T>(TRY(unwrap(T::kTag, bytes)));
}

template <class T>
Result<> save(const Path& path, const T& value, Survives survives) {
  return replace_file(path, to_bytes(value), 0644, survives);
}

template <class T>
Result<T> load(const Path& path) {
  const std::string bytes = TRY(read_file(path));
  return about(path.native(), from_bytes<T>(bytes));
}

}  // namespace davit::ckpt
