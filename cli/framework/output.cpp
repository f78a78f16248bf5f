#include "cli/framework/output.h"

#include <span>

namespace davit::cli {

void Table::add(Strings row) {
  for (std::string& cell : row) {
    cell = printable(cell);
    if (&cell == &row.back()) break;
    std::ranges::replace(cell, ' ', '_');
    if (cell.empty()) cell = "-";
  }
  rows_.push_back(std::move(row));
}

std::string Table::text(bool with_header) const {
  const std::span rows = std::span(rows_).subspan(with_header ? 0 : 1);
  std::vector<std::size_t> widths(rows_[0].size());
  for (const Strings& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i)
      widths[i] = std::max(widths[i], row.at(i).size());
  }
  std::string text;
  for (const Strings& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < widths.size(); ++i)
      line += fmt::format("{:{}}  ", row[i], widths[i]);
    text += fmt::format("{}\n", trim(line));
  }
  return text;
}

void Table::print(const Arguments& arguments) const {
  fmt::print("{}", text(!arguments.no_header));
}

void print_json(const Json& json) { fmt::print("{}\n", to_text(json, 2)); }

void print_field(std::string_view label, const std::string& value) {
  if (!value.empty()) fmt::print("  {:12}{}\n", std::string(label) + ":", printable(value));
}

Json null_if_empty(const std::string& text) { return text.empty() ? Json() : Json(text); }

void print_change(const Arguments& arguments, const std::string& summary, Json json,
                  const Strings& warnings) {
  for (const auto& warning : warnings)
    fmt::print(stderr, "davit: warning: {}\n", printable(warning));
  json["warnings"] = warnings;
  if (arguments.json) {
    print_json(json);
  } else {
    for (const std::string& line : split(summary, "\n")) fmt::print("{}\n", printable(line));
  }
}

}  // namespace davit::cli
