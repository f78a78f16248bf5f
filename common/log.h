#pragma once

#include <fmt/format.h>

#include <optional>
#include <string_view>

#include "common/result.h"

namespace davit::log {

enum class Level { debug, info, warning, error };

std::optional<Level> parse_level(std::string_view name);
std::string_view level_name(Level level);
void set_level(Level level);

// One line on standard error. Under systemd it has journald's priority prefix and no time.
void write(Level level, std::string_view message);

template <class... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::debug, fmt::format(format, std::forward<Args>(args)...));
}
template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, fmt::format(format, std::forward<Args>(args)...));
}
template <class... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warning, fmt::format(format, std::forward<Args>(args)...));
}
template <class... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::error, fmt::format(format, std::forward<Args>(args)...));
}

// For a step whose failure changes nothing about what happens next.
void if_failed(const Result<>& result);

// For something that is retried on a timer: logs when it starts to fail and when it works again,
// and nothing in between. Not thread-safe.
class Outage {
 public:
  explicit Outage(std::string subject) : subject_(std::move(subject)) {}

  // Returns whether `result` is a success.
  template <class T>
  bool observe(const Result<T>& result) {
    update(result ? "" : result.error().message);
    return result.has_value();
  }

 private:
  void update(const std::string& message);
  std::string subject_;
  std::string last_message_;
};

}  // namespace davit::log
