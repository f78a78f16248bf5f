#include "fpga/card.h"

#include <array>

#include "common/model/observing.h"

namespace davit::fpga {
namespace {
constexpr std::array<std::string_view, 5> kStateNames{"free", "leased", "programming", "drained",
                                                      "faulty"};
}

std::string_view state_name(CardState state) {
  return kStateNames.at(static_cast<std::size_t>(state));
}

std::optional<CardState> parse_card_state(std::string_view name) {
  const auto* found = std::ranges::find(kStateNames, name);
  if (found == kStateNames.end()) return std::nullopt;
  return static_cast<CardState>(found - kStateNames.begin());
}

std::vector<DeviceFile> Card::all_devices() const {
  std::vector<DeviceFile> all = devices;
  all.insert(all.end(), management.begin(), management.end());
  return all;
}

CardState Card::state() const {
  if (!fault.empty()) return CardState::faulty;
  if (activity == Activity::programming) return CardState::programming;
  if (recovery != Recovery::none && in_service() && !in_use()) return CardState::programming;
  if (lease) return CardState::leased;
  return in_service() ? CardState::free : CardState::drained;
}

std::string Card::reason() const {
  if (custody == TakeoverState::observed) {
    return std::string(kOnlyObserved) + (fault.empty() ? "" : "; " + fault);
  }
  if (flapping) return fault + "; it keeps failing, so it stays out until: davit card reset";
  if (!fault.empty()) return fault;
  if (custody == TakeoverState::awaited)
    return "waits for the jobs that began before Davit took over";
  if (drain) return lease ? "draining: " + *drain : *drain;
  if (!node_trouble.empty()) return node_trouble;
  if (!holder.empty()) return "held open by " + holder;
  if (recovery != Recovery::none) return trouble + "; it returns by itself";
  if (!next_wipe.obstacle.empty()) {
    return fmt::format("{}: {}", in_service() ? "only for one user" : "it cannot be wiped",
                       next_wipe.obstacle);
  }
  return activity == Activity::scrubbing ? "scrubbing" : "";
}

}  // namespace davit::fpga
