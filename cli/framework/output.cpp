#include "cli/framework/output.h"

#include <unistd.h>

#include <cstdlib>
#include <span>

namespace davit::cli {

namespace {

bool is_terminal(int fd) {
  const char* kind = std::getenv("TERM");
  return ::isatty(fd) == 1 && kind != nullptr && std::string_view(kind) != "dumb";
}

bool wants_colours() {
  const char* refusal = std::getenv("NO_COLOR");
  return is_terminal(STDOUT_FILENO) && (refusal == nullptr || *refusal == '\0');
}

// Green is well, blue at work, yellow out of service on purpose, and red broken.
std::string in_colour(const std::string& cell) {
  const std::vector<std::pair<int, Strings>> colours{
      {32, {"free", "up", "done", "ok"}},
      {34, {"leased", "programming", "running"}},
      {33, {"drained", "draining", "warning", "cancelled", "skipped"}},
      {31, {"faulty", "down", "failed", "error"}}};
  for (const auto& [colour, words] : colours) {
    if (contains(words, cell.substr(0, cell.find('*'))))
      return fmt::format("\033[{}m{}\033[0m", colour, cell);
  }
  return cell;
}

}  // namespace

void Table::add(Strings row) {
  for (std::string& cell : row) {
    cell = printable(cell);
    if (&cell == &row.back()) break;
    std::ranges::replace(cell, ' ', '_');
    if (cell.empty()) cell = "-";
  }
  rows_.push_back(std::move(row));
}

std::string Table::text(bool with_header, bool coloured) const {
  const Strings state_columns{"STATE", "RESULT", "LEVEL"};
  const std::span rows = std::span(rows_).subspan(with_header ? 0 : 1);
  std::vector<std::size_t> widths(rows_[0].size());
  for (const Strings& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i)
      widths[i] = std::max(widths[i], row.at(i).size());
  }
  std::string text;
  for (const Strings& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < widths.size(); ++i) {
      line += coloured && contains(state_columns, rows_[0][i]) ? in_colour(row[i]) : row[i];
      line.append(widths[i] - row[i].size() + 2, ' ');
    }
    text += fmt::format("{}\n", trim(line));
  }
  return text;
}

void Table::print(const Arguments& arguments) const {
  fmt::print("{}", text(!arguments.no_header, wants_colours()));
}

void ProgressBar::show(std::uint64_t done, std::uint64_t total, const std::string& text) {
  constexpr std::uint64_t kWidth = 30;
  if (!is_terminal(STDERR_FILENO) || total == 0) return;
  const std::string filled(std::min(done, total) * kWidth / total, '#');
  fmt::print(stderr, "\r\033[K[{:.<{}}] {}", filled, kWidth, printable(text.substr(0, 45)));
  shown_ = true;
}

void ProgressBar::clear() {
  if (std::exchange(shown_, false)) std::fputs("\r\033[K", stderr);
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
