#pragma once

#include "fpga/jtag/config_port.h"
#include "fpga/state/patch.h"

namespace davit::fpga {

// Reads `frames`, which are sorted, as they are now: with the values of their flip-flops and RAMs.
// `take` gets each with its index. The design's clock should be stopped.
Result<> read_frames(ConfigPort& port, const Profile& profile, const std::vector<FrameId>& frames,
                     const std::function<Result<>(std::size_t, const Words&)>& take);

}  // namespace davit::fpga
