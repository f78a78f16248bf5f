#include "batch/gres.h"

#include "common/hostlist.h"
#include "common/slurm_file.h"

namespace davit::batch {
namespace {

constexpr std::string_view kCardGres = "fpga";

Strings gres_fields(std::string_view entry) { return split(entry.substr(0, entry.find('(')), ":"); }

bool is_card_entry(const Strings& fields) { return !fields.empty() && fields[0] == kCardGres; }

void add_cards(CardCounts& cards, const std::string& board, int count) {
  if (count > 0) cards[board] += std::min(count, std::numeric_limits<int>::max() - cards[board]);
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
  const SlurmFile file = TRY(SlurmFile::read(gres_conf));
  if (!file.missing.empty()) {
    return fail(ErrorKind::not_found, "{} includes {}, which does not exist", gres_conf.native(),
                file.missing[0].native());
  }
  CardCounts cards;
  for (const GresCardLine& line : card_lines(file)) {
    const std::string& place = line.file.native();
    if (line.nodes && !contains(TRY(about(place, expand_hostlist(*line.nodes))), node)) continue;
    if (line.board.empty()) {
      return fail(ErrorKind::invalid,
                  "{}: an fpga line needs Type= and Count= and must not have File=; "
                  "see: davit slurm-config",
                  place);
    }
    add_cards(cards, line.board, line.count);
  }
  return cards;
}

}  // namespace davit::batch
