// Reads and writes the tables of ports.
#pragma once

#include "ib_qos/fabric/fence.h"

namespace davit::ib {

// In the order of `ports`.
Result<std::vector<Result<PortContent>>> read_tables(MadPort& mads,
                                                     std::span<const FabricPort> ports,
                                                     FenceReader* fences = nullptr);

// It is no drift that a level in `enforced` is closed to an adapter.
Result<Survey> survey_fabric(MadPort& mads, const Topology& topology, LevelMask enforced);
Result<Survey> survey_fabric(MadPort& mads, LevelMask enforced);

// Writes what is expected directly to the ports that hold something else, and returns those ports.
// Only another survey shows whether they took it. As when opensm writes, that opens their fences.
Result<PortIds> repair_fabric(MadPort& mads, const Expectation& expected,
                              const Strings& unverifiable, LevelMask enforced);

}  // namespace davit::ib
