// The CPU's inner loops, in the widest SIMD that the machine has.
#pragma once

#include "rtc/core/fold.h"

namespace davit::rtc {

// How a dense matrix is read, which changes only the speed. From memory, a Zen core gets the most
// from few streams that it fetches far ahead, and a Xeon from many.
enum class Sweep { cached, few_streams, many_streams };
// For this CPU, and matrices of that size.
Sweep best_sweep(std::size_t bytes);

// Adds `panels` of the matrix times x to `sums`, unscaled. Each stretch of columns between two
// `edges` is summed from zero and in order, so a row's bits depend on nothing but the edges.
void multiply_panels(const Packed& matrix, Range panels, Sweep sweep, std::span<const int> edges,
                     const float* x, float* sums);

// Writes the slab's product to its part of `out`, or `adds` it there.
void multiply_slab(const Packed& matrix, const Slab& slab, const float* input, float* out,
                   bool adds);

// Writes the tile's part of `slopes` and `flux`.
void measure_tile(const Tile& tile, const Calibration& calibration, PixelType type,
                  const std::byte* frame, float* slopes, float* flux);

// Reads all of `values`: the yardstick for `multiply_panels`. Which way is the fastest depends on
// the CPU and on the size.
inline constexpr int kWaysToRead = 3;
float sum_floats(std::span<const float> values, int way);

// Turns big-endian floats into this host's. As in CFITSIO, subnormal values become 0, and infinite
// ones NaN.
void decode_fits_floats(std::span<float> values);

const char* simd_name();

}  // namespace davit::rtc
