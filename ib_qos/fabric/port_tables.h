// Reads and writes the tables of ports.
#pragma once

#include "ib_qos/fabric/discovery.h"

namespace davit::ib {

// In the order of `ports`.
Result<std::vector<Result<PortContent>>> read_tables(MadPort& mads,
                                                     std::span<const FabricPort> ports);

Result<Survey> survey_fabric(MadPort& mads, const Topology& topology);
Result<Survey> survey_fabric(MadPort& mads);

// Writes what is expected directly to the ports that hold something else, and returns those ports.
// Only another survey shows whether they took it.
Result<PortIds> repair_fabric(MadPort& mads, const Expectation& expected,
                              const Strings& unverifiable);

}  // namespace davit::ib
