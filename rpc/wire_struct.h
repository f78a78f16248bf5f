// Converts between a plain struct and the protobuf message that has the same members. A member that
// the message lacks, or has with another shape, does not compile.
#pragma once

#include <google/protobuf/generated_enum_reflection.h>

#include <nlohmann/json.hpp>  // For its macro that repeats another for each argument.
#include <optional>

#include "common/text.h"

namespace davit::rpc {

// DAVIT_WIRE specializes it, with a type `Message` and the functions `write` and `read`.
template <class T>
struct Wire {};

template <class T, class Field>
void write_field(const T& value, Field& field) {
  if constexpr (requires { typename Wire<T>::Message; }) {
    Wire<T>::write(value, field);
  } else if constexpr (std::is_same_v<T, std::string>) {
    field = printable(value);
  } else if constexpr (requires { typename T::mapped_type; }) {
    for (const auto& [key, one] : value) write_field(one, field[printable(key)]);
  } else {
    for (const auto& one : value) write_field(one, *field.Add());
  }
}

template <class Field, class T>
void read_field(const Field& field, T& value) {
  if constexpr (requires { typename Wire<T>::Message; }) {
    Wire<T>::read(field, value);
  } else if constexpr (requires { value.has_value(); }) {
    read_field(field, value.emplace());
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = printable(field);
  } else if constexpr (requires { typename T::mapped_type; }) {
    for (const auto& entry : field) read_field(entry.second, value[printable(entry.first)]);
  } else if constexpr (requires { value.emplace_back(); }) {
    for (const auto& one : field) read_field(one, value.emplace_back());
  } else if constexpr (std::is_enum_v<T>) {
    // Both list their values in one order. A peer can send any number.
    const bool known =
        google::protobuf::GetEnumDescriptor<Field>()->FindValueByNumber(field) != nullptr;
    value = known ? static_cast<T>(field) : T();
  } else {
    value = static_cast<T>(field);
  }
}

template <class T>
const T* if_present(const T& value) {
  return &value;
}
template <class T>
const T* if_present(const std::optional<T>& value) {
  return value ? &*value : nullptr;
}

template <class T>
Wire<T>::Message to_wire(const T& value) {
  typename Wire<T>::Message message;
  write_field(value, message);
  return message;
}

template <class T, class Field>
T from_wire(const Field& field) {
  T value{};
  read_field(field, value);
  return value;
}

}  // namespace davit::rpc

#define DAVIT_WIRE_WRITE(member)                                           \
  if (const auto* one = if_present(value.member)) {                        \
    if constexpr (requires { message.mutable_##member(); }) {              \
      write_field(*one, *message.mutable_##member());                      \
    } else {                                                               \
      message.set_##member(static_cast<decltype(message.member())>(*one)); \
    }                                                                      \
  }

#define DAVIT_WIRE_READ(member)                                             \
  if constexpr (requires { message.has_##member(); }) {                     \
    if (message.has_##member()) read_field(message.member(), value.member); \
  } else {                                                                  \
    read_field(message.member(), value.member);                             \
  }

// In the namespace davit::rpc, after those of the members' types.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.
#define DAVIT_WIRE(Type, Proto, ...)                      \
  template <>                                             \
  struct Wire<Type> {                                     \
    using Message = Proto;                                \
    template <std::same_as<Proto> Same>                   \
    static void write(const Type& value, Same& message) { \
      NLOHMANN_JSON_PASTE(DAVIT_WIRE_WRITE, __VA_ARGS__)  \
    }                                                     \
    template <std::same_as<Proto> Same>                   \
    static void read(const Same& message, Type& value) {  \
      NLOHMANN_JSON_PASTE(DAVIT_WIRE_READ, __VA_ARGS__)   \
    }                                                     \
  }
// NOLINTEND(bugprone-macro-parentheses)
