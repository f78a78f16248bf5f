#pragma once

#include "cli/framework/arguments.h"
#include "common/json.h"

namespace davit::cli {

// Columns in sinfo's manner: a header in capitals, and one word a cell in all but the last column,
// so that awk can split it.
class Table {
 public:
  explicit Table(Strings header) : rows_{std::move(header)} {}
  void add(Strings row);
  std::string text(bool with_header, bool coloured = false) const;
  void print(const Arguments& arguments) const;

 private:
  std::vector<Strings> rows_;
};

// On a terminal, a bar on standard error that is redrawn in place. Elsewhere it prints nothing.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  void show(std::uint64_t done, std::uint64_t total, const std::string& text);
  // Before anything else is printed.
  void clear();

 private:
  bool shown_ = false;
};

void print_json(const Json& json);
// An indented "label: value" line. An empty value prints nothing.
void print_field(std::string_view label, const std::string& value);
Json null_if_empty(const std::string& text);

// The outcome of a change: `summary` or `json` on standard output, the warnings on standard error.
void print_change(const Arguments& arguments, const std::string& summary, Json json,
                  const Strings& warnings = {});

template <class Repeated>
Strings to_strings(const Repeated& wire) {
  return {wire.begin(), wire.end()};
}

}  // namespace davit::cli
