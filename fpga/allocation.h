// The decisions about cards, as pure functions: who gets which, and what each needs next.
#pragma once

#include <span>

#include "fpga/card.h"

namespace davit::fpga {

// The partial loads that bring `modules` into slots that now hold `held`: into empty slots first,
// and never over one of `modules`. The firmware must be able to hold them all.
Slots plan_slots(const Contents& contents, const Strings& modules, const Slots& held);

LoadKind load_needed(const Card& card, const Lease& lease);

// Up to `count` indices of free cards of `board` that can serve `lease`, best first: by the way,
// then those that hold nothing, then the least recently used.
std::vector<int> choose_cards(std::span<const Card> cards, const std::string& board,
                              const Lease& lease, std::size_t count);

// A card for each of `leases`, or none at all. Their addresses rise, or fall if `downwards`, so
// that the vendor's library numbers them as the leases are listed.
std::vector<int> choose_cards_in_order(std::vector<Card> cards, const std::string& board,
                                       std::span<const Lease> leases, bool downwards);

enum class CardAction {
  none,
  change_lease,
  evict_holders,
  recover,
  run_order,
  recheck,
  fetch_wipe_image,
  prepare_lease,
  upgrade,
  scrub
};

struct ActionsDue {
  bool recheck = false;
  bool scrub = false;
  bool upgrade = false;  // A newer version of its firmware is current.
};

// For a card that a job can open, only what that job has asked for.
CardAction next_action(const Card& card, ActionsDue due);

}  // namespace davit::fpga
