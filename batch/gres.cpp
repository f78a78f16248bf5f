#include "batch/gres.h"

#include "common/hostlist.h"

namespace davit::batch {
namespace {

constexpr std::string_view kCardGres = "fpga";

Strings gres_fields(std::string_view entry) { return split(entry.substr(0, entry.find('(')), ":"); }

bool is_card_entry(const Strings& fields) { return !fields.empty() && fields[0] == kCardGres; }

void add_cards(CardCounts& cards, const std::string& board, int count) {
  if (count > 0) cards[board] += std::min(count, std::numeric_limits<int>::max() - cards[board]);
}

// Without comments, and with continued lines joined.
Strings logical_lines(std::string_view text) {
  Strings lines;
  bool continued = false;
  for (const std::string& raw : split(text, "\n")) {
    std::string_view line = trim(std::string_view(raw).substr(0, raw.find('#')));
    if (!continued) lines.emplace_back();
    continued = line.ends_with('\\');
    if (continued) line.remove_suffix(1);
    lines.back() += fmt::format("{} ", line);
  }
  return lines;
}

Result<> count_line(const Strings& words, const std::string& node, CardCounts& cards) {
  std::map<std::string, std::string> values{{"count", "1"}};
  for (const std::string& word : words) {
    const auto equals = std::min(word.find('='), word.size() - 1);
    std::string value = word.substr(equals + 1);
    std::erase(value, '"');
    values[lowercase(word.substr(0, equals))] = value;
  }
  if (lowercase(values["name"]) != kCardGres) return {};
  if (values.contains("nodename") && !contains(TRY(expand_hostlist(values["nodename"])), node)) {
    return {};
  }
  const auto count = parse_integer<int>(values["count"]);
  if (!count || values["type"].empty() || values.contains("file")) {
    return fail(ErrorKind::invalid,
                "an fpga line needs Type= and Count= and must not have File=; "
                "see: davit slurm-config");
  }
  add_cards(cards, values["type"], *count);
  return {};
}

Result<> count_file(const Path& file, const std::string& node, int depth, CardCounts& cards) {
  if (depth > 8) return fail(ErrorKind::invalid, "{}: includes nest too deeply", file.native());
  for (const std::string& line : logical_lines(TRY(read_text_file(file)))) {
    const Strings words = split(line, " \t");
    if (words.size() == 2 && lowercase(words[0]) == "include") {
      TRY(count_file(file.parent_path() / words[1], node, depth + 1, cards));
    } else {
      TRY(about(file.native(), count_line(words, node, cards)));
    }
  }
  return {};
}

}  // namespace

CardCounts cards_in(std::string_view gres) {
  constexpr std::string_view kCount = "(CNT:";
  CardCounts cards;
  for (const std::string& entry : split_outside_brackets(gres)) {
    Strings fields = gres_fields(entry);
    if (!is_card_entry(fields)) continue;
    std::optional<int> count = parse_integer<int>(fields.back());
    if (count) fields.pop_back();
    if (const auto at = entry.find(kCount); at != std::string::npos) {
      const std::string rest = entry.substr(at + kCount.size());
      count = parse_integer<int>(rest.substr(0, rest.find(')')));
    }
    add_cards(cards, fields.size() > 1 ? fields[1] : "", count.value_or(1));
  }
  return cards;
}

std::string merge_gres(std::string_view gres, const CardCounts& cards,
                       const CardCounts& configured) {
  Strings entries;
  for (const std::string& entry : split_outside_brackets(gres)) {
    // Slurm prints socket affinity, "(S:0)", but does not take it back.
    const Strings fields = gres_fields(entry);
    if (!is_card_entry(fields) && !fields.empty()) entries.push_back(join(fields, ":"));
  }
  int withheld = 0;
  for (const auto& [board, most] : configured) {
    const int count = cards.contains(board) ? std::min(cards.at(board), most) : 0;
    entries.push_back(fmt::format("{}:{}:{}", kCardGres, board, count));
    withheld += most - count;
  }
  // Slurm drains a busy node that registers with another total than last time. Cards without a
  // type keep the total, and it neither shows nor grants them.
  if (withheld > 0) entries.push_back(fmt::format("{}:{}", kCardGres, withheld));
  return join(entries, ",");
}

Result<CardCounts> configured_cards(const Path& gres_conf, const std::string& node) {
  CardCounts cards;
  if (path_exists(gres_conf)) TRY(count_file(gres_conf, node, 0, cards));
  return cards;
}

}  // namespace davit::batch
