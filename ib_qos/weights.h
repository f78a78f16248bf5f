#pragma once

#include "ib_qos/tables.h"

namespace davit::ib {

struct LaneShare {
  std::uint8_t lane = 0;
  double percent = 0;
};

// The low table for such a port that comes closest to the shares, which add up to 100. Among those
// that are close enough it is the one with the shortest round, and so the shortest waits.
// Empty if the table has fewer entries than there are lanes.
Arbitration weigh(std::span<const LaneShare> shares, const PortShape& shape);

}  // namespace davit::ib
