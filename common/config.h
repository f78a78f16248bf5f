#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "common/clock.h"
#include "common/log.h"
#include "common/os/files.h"
#include "common/text.h"

namespace davit {

// One table of a TOML file. Each `read` leaves its target alone if the key is absent, so the
// target's initial value is the default. Mistakes are collected, each with its file and line.
class ConfigTable {
 public:
  // Calls `describe` to read the file's keys, then fails with every mistake, among them each key
  // that `describe` did not ask for.
  static Result<> load(const Path& file, const std::function<void(ConfigTable&)>& describe);

  ConfigTable table(std::string_view key);
  // The tables written as [[key]].
  std::vector<ConfigTable> tables(std::string_view key);

  void read(std::string_view key, bool& target);
  void read(std::string_view key, std::optional<bool>& target);
  void read(std::string_view key, std::string& target);
  void read(std::string_view key, Strings& target);
  void read(std::string_view key, std::optional<Strings>& target);
  // A relative path starts at the file's folder.
  void read(std::string_view key, Path& target);
  // At least a millisecond.
  void read(std::string_view key, Duration& target);
  void read(std::string_view key, log::Level& target);
  void read(std::string_view key, int& target, int least, int most);
  void read(std::string_view key, double& target, double least, double most);

  // For a key that takes one value or several.
  bool is_list(std::string_view key);
  // Returns whether the key is there.
  bool require(std::string_view key);
  // Records a mistake at the line of `key` if `result` is a failure.
  void check(std::string_view key, const Result<>& result);

 private:
  struct Document;
  ConfigTable(Document& document, const void* table, std::string name)
      : document_(&document), table_(table), name_(std::move(name)) {}

  template <class T>
  std::optional<T> value(std::string_view key, std::string_view expected);
  std::string full_name(std::string_view key) const;

  Document* document_;
  const void* table_;  // A toml::table, whose header is too slow to include everywhere.
  std::string name_;
};

}  // namespace davit
