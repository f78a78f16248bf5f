// Nodes and cards as the command line names them.
#pragma once

#include "common/result.h"
#include "common/text.h"

namespace davit::cli {

struct CardName {
  std::string node;
  std::uint32_t index = 0;
  std::string text() const { return fmt::format("{}:{}", node, index); }
  bool operator==(const CardName&) const = default;
};

// No hostlists give no nodes.
Result<Strings> parse_nodes(const Strings& hostlists);
// Each text is one HOSTLIST:INDEX, or several with commas between.
Result<std::vector<CardName>> parse_cards(const Strings& texts);

}  // namespace davit::cli
