// The two decisions about cards, as pure functions: who gets which, and what each needs next.
#pragma once

#include <span>

#include "fpga/card.h"

namespace davit::fpga {

// Up to `count` indices of free cards of `board` that can serve `lease`, best first: those that
// hold its image, then those that hold nothing, then the least recently used.
std::vector<int> choose_cards(std::span<const Card> cards, const std::string& board,
                              const Lease& lease, std::size_t count);

enum class Chore { none, evict_holders, run_order, recheck, prepare_lease, scrub };

struct ChoresDue {
  bool recheck = false;
  bool scrub = false;
};

// Never anything for a card that a job can open.
Chore next_chore(const Card& card, ChoresDue due);

}  // namespace davit::fpga
