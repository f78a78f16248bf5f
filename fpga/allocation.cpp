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

LoadKind load_needed(const Card& card, const Lease& lease) {
  if (!lease.image || !card.holds(*lease.image)) return LoadKind::image;
  return plan_slots(lease.contents, lease.modules, card.slots).empty() ? LoadKind::loaded
                                                                       : LoadKind::slot;
}

std::vector<int> choose_cards(std::span<const Card> cards, const std::string& board,
                              const Lease& lease, std::size_t count) {
  std::vector<const Card*> candidates;
  for (const Card& card : cards) {
    const bool fits = (!lease.image || card.shell.runs(lease.image->platform)) &&
                      (!lease.fresh || card.scrubbed || card.next_wipe.obstacle.empty());
    if (card.in_service() && !card.lease && card.shell.board() == board && fits) {
      candidates.push_back(&card);
    }
  }
  std::ranges::sort(candidates, {}, [&](const Card* card) {
    const LoadKind way = load_needed(*card, lease);
    const bool ready_now =
        way != LoadKind::image && card->clean_for(lease) && card->activity == Activity::idle;
    const bool has_firmware = card->image && !card->image->firmware.name.empty();
    const bool barred = !card->next_wipe.obstacle.empty() && !card->clean_for(lease);
    return std::tuple(barred, card->recovery != Recovery::none, !ready_now, way, has_firmware,
                      card->last_used, card->index);
  });
  std::vector<int> chosen;
  for (const Card* card : candidates) {
    if (chosen.size() < count) chosen.push_back(card->index);
  }
  return chosen;
}

std::vector<int> choose_cards_in_order(std::vector<Card> cards, const std::string& board,
                                       std::span<const Lease> leases, bool downwards) {
  std::map<PciAddress, int> by_address;
  for (const Lease& lease : leases) {
    const std::vector<int> best = choose_cards(cards, board, lease, 1);
    if (best.empty()) return {};
    Card& card = *std::ranges::find(cards, best[0], &Card::index);
    card.lease = lease;
    by_address[card.address] = card.index;
  }
  std::vector<int> chosen;
  chosen.reserve(by_address.size());
  for (const auto& [address, index] : by_address) chosen.push_back(index);
  if (downwards) std::ranges::reverse(chosen);
  return chosen;
}

CardAction next_action(const Card& card, ActionsDue due) {
  if (card.in_use() && card.lease_change && card.lease_change->phase == Lease::Phase::preparing) {
    return CardAction::change_lease;
  }
  if (card.lease && card.lease->phase != Lease::Phase::preparing) return CardAction::none;
  if (card.recovery == Recovery::wait && card.fault.empty()) return CardAction::none;
  if (!card.holders_checked) return CardAction::evict_holders;
  if (card.recovery > Recovery::wait && !card.drain && !card.flapping && card.holder.empty() &&
      (card.fault.empty() || due.recheck)) {
    return CardAction::recover;
  }
  if (card.order && card.order->id != card.last_order.id) return CardAction::run_order;
  if (!card.ready || card.flapping) return CardAction::none;
  if (!card.fault.empty())
    return due.recheck && !card.drain ? CardAction::recheck : CardAction::none;
  if (!card.next_wipe.worth_fetching.empty()) return CardAction::fetch_wipe_image;
  if (card.lease) return CardAction::prepare_lease;
  // A drained card is the administrator's to work on.
  if (card.drain || !card.node_trouble.empty()) return CardAction::none;
  // Any load would end its last user's claim, and make it nobody else's.
  if (!card.next_wipe.obstacle.empty()) return CardAction::none;
  if (due.upgrade && !card.ordered) return CardAction::upgrade;
  return due.scrub && !card.scrubbed ? CardAction::scrub : CardAction::none;
}

}  // namespace davit::fpga
