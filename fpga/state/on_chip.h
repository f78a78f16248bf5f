// The steps that capture, restore and the self-test share.
#pragma once

#include "fpga/state/card_state.h"
#include "fpga/state/clock_gate.h"

namespace davit::fpga {

// Also makes sure that each SLR behind the port is the one that the profile expects there.
Result<std::unique_ptr<ConfigPort>> open_checked_port(const StateJob& job);

// The clock must be stopped. Fails if the gate's own flip-flops do not read as the gate says.
Result<StateBits> read_state_bits(const StatePlan& plan, ConfigPort& port, ClockGate& gate);

// Loads the image with `bits` in it, and returns with the design's clock stopped.
Result<std::unique_ptr<ConfigPort>> load_state_bits(const StateJob& job, StateBits bits,
                                                    Append append);

}  // namespace davit::fpga
