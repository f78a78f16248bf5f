#pragma once

#include <limits>

#include "ckpt/config/config.h"

namespace davit::ckpt {

// Reads typed values from a set of settings. It keeps the first error, and knows what nobody read.
class SettingReader {
 public:
  using Table = std::map<std::string, Setting>;
  SettingReader(const Table& table, Result<>& outcome) : table_(table), outcome_(outcome) {}

  const Setting* find(const std::string& key) {
    known_.push_back(key);
    const auto found = table_.find(key);
    return found == table_.end() ? nullptr : &found->second;
  }

  void read(const std::string& key, std::string& value) {
    if (const Setting* setting = find(key)) value = setting->value;
  }

  void read(const std::string& key, bool& value) {
    int number = value ? 1 : 0;
    read(key, number);
    value = number != 0;
  }

  template <class T>
    requires std::is_arithmetic_v<T>
  void read(const std::string& key, T& value, T least = 0, T most = std::numeric_limits<T>::max()) {
    const Setting* setting = find(key);
    if (setting == nullptr) return;
    const std::string_view text = setting->value;
    T number{};
    const auto [rest, error] = std::from_chars(text.begin(), text.end(), number);
    if (error == std::errc() && rest == text.end() && number >= least && number <= most) {
      value = number;
      return;
    }
    const bool bounded = most != std::numeric_limits<T>::max();
    refuse(key, *setting,
           fmt::format("expected a {}number {}", std::is_integral_v<T> ? "whole " : "",
                       bounded ? fmt::format("from {} to {}", least, most)
                               : fmt::format("of at least {}", least)));
  }

  void refuse(const std::string& key, const Setting& setting, std::string_view why) {
    if (!outcome_) return;
    outcome_ = fail(ErrorKind::invalid, "{}: {}={}: {}", setting.origin, key,
                    printable(setting.value), why);
  }

  // One for each key, however often it is set.
  void warn_of_the_rest(std::map<std::string, std::string>& warnings) const {
    for (const auto& [key, setting] : table_) {
      if (contains(known_, key)) continue;
      warnings.try_emplace(key, fmt::format("{}: {} has no effect here{}", setting.origin,
                                            printable(key), hint_for(key)));
    }
  }

 private:
  // Most of SCR's own settings are a few letters from another, and are not slips.
  std::string hint_for(const std::string& key) const {
    Strings near;
    std::ranges::copy_if(known_, std::back_inserter(near), [&](const std::string& known) {
      return std::abs(std::ssize(known) - std::ssize(key)) <= 1;
    });
    return key == "SCR_CNTL_BASE" ? "" : did_you_mean(key, near);
  }

  const Table& table_;
  Result<>& outcome_;
  Strings known_;
};

}  // namespace davit::ckpt
