#include "cli/framework/selection.h"

#include <set>

#include "common/hostlist.h"

namespace davit::cli {

Result<Strings> parse_nodes(const Strings& hostlists) {
  return hostlists.empty() ? Strings() : expand_hostlist(join(hostlists, ","));
}

Result<std::vector<CardName>> parse_cards(const Strings& texts) {
  std::vector<CardName> cards;
  std::set<std::string> seen;
  std::size_t named = 0;
  for (const std::string& text : split_outside_brackets(join(texts, ","))) {
    const auto colon = text.rfind(':');
    const auto index = parse_integer<std::uint16_t>(text.substr(colon + 1));
    if (colon == std::string::npos || !index) {
      return fail(ErrorKind::invalid, R"("{}" is not a card; write NODE:INDEX, such as n1:0)",
                  printable(text));
    }
    for (std::string& node : TRY(expand_hostlist(text.substr(0, colon)))) {
      if (++named > kMostHosts) return fail(ErrorKind::invalid, "more than {} cards", kMostHosts);
      CardName card{std::move(node), *index};
      if (seen.insert(card.text()).second) cards.push_back(std::move(card));
    }
  }
  if (cards.empty()) return fail(ErrorKind::invalid, "no card is named");
  return cards;
}

Result<JobName> parse_job(const std::string& text) {
  const std::size_t mark = std::min(text.find_first_of("_+"), text.size());
  const std::string rest = text.substr(std::min(mark + 1, text.size()));
  const auto job = parse_integer<std::uint32_t>(text.substr(0, mark));
  const auto part = parse_integer<std::uint32_t>(rest);
  if (!job || (mark < text.size() && !part && !rest.starts_with('['))) {
    return fail(ErrorKind::invalid, R"("{}" is not a job's id, such as 7 or 7_3)", printable(text));
  }
  // The parts of a heterogeneous job have ids in a row.
  return part && text[mark] == '+' ? JobName{*job + *part} : JobName{*job, part};
}

}  // namespace davit::cli
