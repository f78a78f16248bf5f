// A switch discards a service level that is mapped to VL15, and has a map for each pair of an input
// and an output. A node's fence is the maps whose input is that node's link.
#pragma once

#include <set>

#include "ib_qos/fabric/discovery.h"
#include "ib_qos/reports.h"

namespace davit::ib {

// At the switch that the port of `mads` leads to, opens the levels in `open` and closes the rest of
// `enforced`. It writes no other level, and never SL 0. Nothing if all was so already, or if the
// link is down or has no switch.
Result<std::optional<FenceChange>> set_fence(MadPort& mads, LevelMask enforced, LevelMask open);

// Tells fences from drift, among the maps that a survey reads.
class FenceReader {
 public:
  FenceReader(const Topology& topology, LevelMask enforced)
      : adapters_(topology.adapters), levels_(levels_in(enforced)) {}

  // `map` is for packets that enter by `input`, and `usual` for those of the switch itself.
  LaneMap without_fence(const PortId& input, LaneMap map, const LaneMap& usual);
  // A level is open for an adapter if any of the maps so far lets it through.
  std::vector<OpenLevel> open_levels() const;

 private:
  const std::map<PortId, PortId>& adapters_;
  std::vector<int> levels_;
  std::array<std::set<PortId>, kServiceLevels> open_;
};

}  // namespace davit::ib
