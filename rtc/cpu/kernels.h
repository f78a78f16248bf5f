// The CPU's inner loops, in the widest SIMD that the machine has.
#pragma once

#include "rtc/core/fold.h"

namespace davit::rtc {

// Adds `panels` of the matrix times x to `sums`, unscaled. Each stretch of columns between two
// `edges` is summed from zero and in order, so a row's bits depend on nothing but the edges.
void multiply_panels(const Packed& matrix, Range panels, bool backwards, std::span<const int> edges,
                     const float* x, float* sums);

// Writes the tile's part of `slopes` and `flux`.
void measure_tile(const Tile& tile, const Calibration& calibration, PixelType type,
                  const std::byte* frame, float* slopes, float* flux);

// Reads all of `values` as fast as one thread can: the yardstick for `multiply_panels`.
float sum_floats(std::span<const float> values);

const char* simd_name();

}  // namespace davit::rtc
