#pragma once

#include "cli/framework/arguments.h"

namespace davit::cli {

struct StateMapOptions {
  std::string image;
  std::string cells;
  std::string locations;
  std::string windows;
  std::string out;
};
Result<> make_state_map(const Arguments& arguments, const StateMapOptions& options);

// These work on the cards that a job has on this node, through its agent.
struct CardStateOptions {
  std::string file;
  std::optional<std::uint32_t> job;
  std::optional<std::uint32_t> card;
};
Result<> snapshot_card(const Arguments& arguments, const CardStateOptions& options);
Result<> restore_card(const Arguments& arguments, const CardStateOptions& options);
Result<> self_test_cards(const Arguments& arguments, const CardStateOptions& options);

}  // namespace davit::cli
