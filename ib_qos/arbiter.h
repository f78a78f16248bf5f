// A model of one port's arbiter (InfiniBand Architecture, volume 1, 7.6.9), for full-size packets.
//
// Each table is a weighted round robin, in which an entry sends while any of its weight is left.
// The high table goes first, until it has sent more than its limit; then the low table sends one
// packet. Flow control, and so congestion further along the path, is not modelled.
#pragma once

#include <bitset>
#include <optional>

#include "ib_qos/tables.h"

namespace davit::ib {

using LaneSet = std::bitset<kDropLane>;
using PerLane = std::array<double, kDropLane>;

// With the local and transport headers and both checksums.
inline int packet_bytes(const PortShape& shape) { return shape.mtu + 26; }
int packets_a_turn(int weight, const PortShape& shape);

// The part of the link, from 0 to 1, that each lane gets while the `busy` lanes all have packets.
PerLane saturated_shares(const Tables& programmed, const PortShape& shape, LaneSet busy);

// What each lane gets of a link of `capacity` when it offers `demand`, in the same unit.
PerLane throughput(const Tables& programmed, const PortShape& shape, const PerLane& demand,
                   double capacity);

// The most packets of the `busy` lanes that leave while one waits at the head of `lane`.
// None if there is no bound.
std::optional<int> worst_wait_packets(const Tables& programmed, const PortShape& shape,
                                      LaneSet busy, int lane);

struct Forecast {
  int vl = 0;
  bool strict = false;
  double percent = 0;
  std::optional<double> worst_wait_us;
};

// For `sl`, when all of `busy_levels` saturate the port. Lanes of strict priority would leave the
// others nothing, so the others' figures are for the time in which those are idle.
Forecast forecast(const Tables& programmed, const PortShape& shape,
                  std::span<const int> busy_levels, int sl);

}  // namespace davit::ib
