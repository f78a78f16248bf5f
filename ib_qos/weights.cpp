// An entry sends whole packets, so at an MTU of 4096 the 255 weights are really four: shares come
// from counting packets, and a lane that needs more than an entry can send gets several entries.
#include "ib_qos/weights.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ib_qos/arbiter.h"

namespace davit::ib {
namespace {

// In points. Below this, a shorter round is worth more than a closer share.
constexpr double kCloseEnough = 0.25;

// In proportion to the packets, so that the shares also hold among small packets.
std::uint8_t weight_for(int packets, const PortShape& shape) {
  return static_cast<std::uint8_t>(std::min(packets * shape.mtu / kCreditBytes, 255));
}

int most_packets_an_entry(const PortShape& shape) {
  int packets = 1;
  while (packets_a_turn(weight_for(packets + 1, shape), shape) == packets + 1) ++packets;
  return packets;
}

int entries_for(int packets, int an_entry) { return (packets + an_entry - 1) / an_entry; }

struct Split {
  std::vector<int> packets;
  double error = std::numeric_limits<double>::infinity();
};

// Deals a round of `total` packets, each to the lane that is furthest below its share and for
// which the table still has room.
Split deal(std::span<const LaneShare> shares, int total, int entries, int an_entry) {
  std::vector<int> packets(shares.size(), 1);
  const auto shortfall = [&](std::size_t i) {
    return shares[i].percent - 100.0 * packets[i] / total;
  };
  int free_entries = entries - static_cast<int>(shares.size());
  for (int dealt = static_cast<int>(shares.size()); dealt < total; ++dealt) {
    std::optional<std::size_t> next;
    for (std::size_t i = 0; i < shares.size(); ++i) {
      const bool fits = free_entries > 0 || packets[i] % an_entry != 0;
      if (fits && (!next || shortfall(i) > shortfall(*next))) next = i;
    }
    if (!next) return {};
    if (packets[*next]++ % an_entry == 0) --free_entries;
  }
  double error = 0;
  for (std::size_t i = 0; i < shares.size(); ++i) error = std::max(error, std::abs(shortfall(i)));
  return {packets, error};
}

// Spreads each lane's entries evenly over the round.
Arbitration interleave(std::span<const LaneShare> shares, const std::vector<int>& packets,
                       const PortShape& shape) {
  std::vector<std::pair<double, ArbitrationEntry>> placed;
  for (std::size_t i = 0; i < shares.size(); ++i) {
    const int entries = entries_for(packets[i], most_packets_an_entry(shape));
    for (int entry = 0; entry < entries; ++entry) {
      const int part = (packets[i] + entry) / entries;
      placed.emplace_back((entry + 0.5) / entries,
                          ArbitrationEntry{shares[i].lane, weight_for(part, shape)});
    }
  }
  std::ranges::sort(placed);
  Arbitration table;
  for (const auto& [position, entry] : placed) table.push_back(entry);
  return table;
}

}  // namespace

Arbitration weigh(std::span<const LaneShare> shares, const PortShape& shape) {
  const int entries = usable_entries(shape.low_entries);
  const int lanes = static_cast<int>(shares.size());
  if (lanes == 0 || lanes > entries) return {};
  const int an_entry = most_packets_an_entry(shape);
  Split best;
  for (int total = lanes; total <= entries * an_entry && best.error > kCloseEnough; ++total) {
    Split tried = deal(shares, total, entries, an_entry);
    if (tried.error < best.error - 1e-9) best = std::move(tried);
  }
  return interleave(shares, best.packets, shape);
}

}  // namespace davit::ib
