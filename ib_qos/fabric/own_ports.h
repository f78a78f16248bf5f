// This host's InfiniBand and RoCE ports.
#pragma once

#include "ib_qos/fabric/mad.h"
#include "ib_qos/reports.h"

namespace davit::ib {

// Those that `chosen` names as DEVICE:PORT, or else all that have InfiniBand, or else all with
// RoCE.
Result<std::vector<LocalPort>> list_own_ports(const Strings& chosen);

// A wait counter that is stuck at the top is reported so, and then cleared if `clear_counters`.
OwnPort read_own_port(const LocalPort& port, std::uint64_t management_key, bool clear_counters);

}  // namespace davit::ib
