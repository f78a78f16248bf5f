#include "fpga/allocation.h"

#include <tuple>

namespace davit::fpga {

std::vector<int> choose_cards(std::span<const Card> cards, const std::string& board,
                              const Lease& lease, std::size_t count) {
  std::vector<const Card*> candidates;
  for (const Card& card : cards) {
    const bool fits = !lease.image || card.shell.runs(lease.image->platform);
    if (card.in_service() && !card.lease && card.shell.board() == board && fits) {
      candidates.push_back(&card);
    }
  }
  std::ranges::sort(candidates, {}, [&](const Card* card) {
    const bool holds = lease.image && card->holds(*lease.image);
    const bool ready_now = holds && card->clean_for(lease.user) && card->activity == Activity::idle;
    const bool has_firmware = card->image && !card->image->firmware.name.empty();
    return std::tuple(!ready_now, !holds, has_firmware, card->last_used, card->index);
  });
  std::vector<int> chosen;
  for (const Card* card : candidates) {
    if (chosen.size() < count) chosen.push_back(card->index);
  }
  return chosen;
}

Chore next_chore(const Card& card, ChoresDue due) {
  if (card.lease && card.lease->phase != Lease::Phase::preparing) return Chore::none;
  if (!card.holders_checked) return Chore::evict_holders;
  if (card.order && card.order->id != card.last_order.id) return Chore::run_order;
  if (!card.ready) return Chore::none;
  if (!card.fault.empty()) return due.recheck && !card.drain ? Chore::recheck : Chore::none;
  if (card.lease) return Chore::prepare_lease;
  // A drained card is the administrator's to work on.
  return due.scrub && !card.scrubbed && !card.drain ? Chore::scrub : Chore::none;
}

}  // namespace davit::fpga
