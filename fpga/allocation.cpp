#include "fpga/allocation.h"

#include <tuple>

namespace davit::fpga {

Slots plan_slots(const Contents& contents, const Strings& modules, const Slots& held) {
  Slots after = held;
  Slots loads;
  for (const std::string& name : modules) {
    const Module& module = *contents.module(name);
    const auto has_it = [&](const auto& slot) { return slot.second.module == name; };
    if (module.size == kFixed || std::ranges::any_of(after, has_it)) continue;
    std::optional<int> chosen;
    for (int number = 0; number < contents.slot_count(module.size); ++number) {
      const auto slot = after.find(module.size + std::to_string(number));
      if (slot == after.end() || (!chosen && !contains(modules, slot->second.module)))
        chosen = number;
      if (slot == after.end()) break;
    }
    const std::string slot = module.size + std::to_string(chosen.value());
    after[slot] = loads[slot] = {name, module.digests.at(*chosen)};
  }
  return loads;
}

Way way_to_serve(const Card& card, const Lease& lease) {
  if (!lease.image || !card.holds(*lease.image)) return Way::image;
  return plan_slots(lease.contents, lease.modules, card.slots).empty() ? Way::loaded : Way::slot;
}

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
    const Way way = way_to_serve(*card, lease);
    const bool ready_now =
        way != Way::image && card->clean_for(lease.user) && card->activity == Activity::idle;
    const bool has_firmware = card->image && !card->image->firmware.name.empty();
    const bool barred = !card->next_wipe.obstacle.empty() && !card->clean_for(lease.user);
    return std::tuple(barred, card->recovery != Recovery::none, !ready_now, way, has_firmware,
                      card->last_used, card->index);
  });
  std::vector<int> chosen;
  for (const Card* card : candidates) {
    if (chosen.size() < count) chosen.push_back(card->index);
  }
  return chosen;
}

Chore next_chore(const Card& card, ChoresDue due) {
  if (card.in_use() && card.wish && card.wish->phase == Lease::Phase::preparing) {
    return Chore::serve_wish;
  }
  if (card.lease && card.lease->phase != Lease::Phase::preparing) return Chore::none;
  if (card.recovery == Recovery::wait && card.fault.empty()) return Chore::none;
  if (!card.holders_checked) return Chore::evict_holders;
  if (card.recovery > Recovery::wait && !card.drain && !card.flapping && card.holder.empty() &&
      (card.fault.empty() || due.recheck)) {
    return Chore::recover;
  }
  if (card.order && card.order->id != card.last_order.id) return Chore::run_order;
  if (!card.ready || card.flapping) return Chore::none;
  if (!card.fault.empty()) return due.recheck && !card.drain ? Chore::recheck : Chore::none;
  if (!card.next_wipe.worth_fetching.empty()) return Chore::fetch_wipe_image;
  if (card.lease) return Chore::prepare_lease;
  // A drained card is the administrator's to work on.
  if (card.drain) return Chore::none;
  // Any load would end its last user's claim, and make it nobody else's.
  if (!card.next_wipe.obstacle.empty()) return Chore::none;
  if (due.upgrade && !card.ordered) return Chore::upgrade;
  return due.scrub && !card.scrubbed ? Chore::scrub : Chore::none;
}

}  // namespace davit::fpga
