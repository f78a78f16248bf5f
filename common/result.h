#pragma once

#include <fmt/format.h>
#include <tl/expected.hpp>

#include <cerrno>
#include <string>
#include <system_error>
#include <type_traits>
#include <utility>

namespace davit {

enum class ErrorKind {
  failed,
  invalid,  // The input is wrong, and will be wrong next time too.
  not_found,
  conflict,
  denied,
  unavailable,  // Worth trying again later.
  timeout,
};

// The message is for a person: it names the thing, the cause and, if there is one, the way out.
struct Error {
  ErrorKind kind = ErrorKind::failed;
  std::string message;
};

template <class T = void>
using Result = tl::expected<T, Error>;
using Failure = tl::unexpected<Error>;

inline Failure fail(Error error) { return Failure(std::move(error)); }

template <class... Args>
Failure fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  return fail(Error{kind, fmt::format(format, std::forward<Args>(args)...)});
}

template <class... Args>
Failure fail(fmt::format_string<Args...> format, Args&&... args) {
  return fail(ErrorKind::failed, format, std::forward<Args>(args)...);
}

// Appends what errno says.
template <class... Args>
Failure fail_errno(fmt::format_string<Args...> format, Args&&... args) {
  const int number = errno;
  const ErrorKind kind = number == ENOENT                      ? ErrorKind::not_found
                         : number == EACCES || number == EPERM ? ErrorKind::denied
                                                               : ErrorKind::failed;
  return fail(kind, "{}: {}", fmt::format(format, std::forward<Args>(args)...),
              std::generic_category().message(number));
}

// Puts `subject` in front of the message of a failed result.
template <class T>
Result<T> about(std::string_view subject, Result<T> result) {
  if (!result) result.error().message = fmt::format("{}: {}", subject, result.error().message);
  return result;
}

namespace detail {
template <class T>
T unwrap(Result<T>& result) {
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}
}  // namespace detail

}  // namespace davit

// Yields the value of a Result, or returns its error from the enclosing function.
#define TRY(...) DAVIT_TRY_AS(DAVIT_TRY_NAME(__COUNTER__), __VA_ARGS__)
#define DAVIT_TRY_NAME(number) DAVIT_TRY_PASTE(number)
#define DAVIT_TRY_PASTE(number) tried_##number
#define DAVIT_TRY_AS(name, ...)                                   \
  ({                                                              \
    auto name = (__VA_ARGS__);                                    \
    if (!(name)) return ::davit::fail(std::move((name).error())); \
    ::davit::detail::unwrap(name);                                \
  })
