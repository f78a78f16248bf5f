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

struct JobName {
  std::uint32_t job = 0;
  std::optional<std::uint32_t> array_task;
};
// As squeue prints them: 7, 7_3, 7_[4-9] and 7+1.
Result<JobName> parse_job(const std::string& text);

}  // namespace davit::cli
