#pragma once

#include "sim/fpga/silicon.h"

namespace davit::sim {

// The FPGA on each of the sandbox's cards.
inline Silicon sandbox_silicon() { return small_silicon(Generation::ultra_plus, 3); }

}  // namespace davit::sim
