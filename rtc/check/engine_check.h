#pragma once

#include "rtc/check/synthetic.h"
#include "rtc/core/engine.h"

namespace davit::rtc {

// Sizes that fit no panel, vector, tile or batch evenly.
inline constexpr Dimensions kOddSizes[] = {
    {2, 1, 1, 3, 1}, {158, 97, 1, 19, 4}, {614, 33, 3, 5, 32}, {1402, 259, 2, 13, 3}};

// Large enough to compress. The first has ready slopes, and a last group of few rows.
inline constexpr Dimensions kTiledSizes[] = {{1202, 290, 3, 2, 32}, {1402, 349, 2, 2, 5}};

struct EngineCheck {
  Fault fault;               // Also if an error is beyond what is promised.
  double slope_error = 0;    // The largest, in pixels.
  double command_error = 0;  // Relative RMS.
  std::vector<float> last_command;
};

// Holds an engine against the float64 reference over some frames: with registration, clipping, a
// bias and a dead actuator, blocks in uneven batches, frames cut short, a swap to other matrices,
// darks and the other law, and a shutdown in the middle of a frame. Of three sensors, the first
// gives ready slopes. It does all that twice, with other batches, and the bits must repeat.
// The matrices of `compressed_bank` have tiles of every form.
EngineCheck check_engine(const EngineMaker& make, const Dimensions& dimensions, Precision precision,
                         std::optional<int> compressed_bank = {});

}  // namespace davit::rtc
