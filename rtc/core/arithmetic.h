// The few sums that the CPU and the GPU do alike.
#pragma once

#include <bit>
#include <cstdint>

#ifdef __CUDACC__
#define DAVIT_ANYWHERE __host__ __device__ __forceinline__
#else
#define DAVIT_ANYWHERE inline
#endif

namespace davit::rtc {

// Matrices are stored in panels of this many rows, column after column: in fp16, a cache line each.
inline constexpr int kPanelRows = 32;
// In int8, so many columns of a panel share a scale.
inline constexpr int kScaleColumns = 4;
// The widest run of pixels that is worked on at once, and so the widest subaperture.
inline constexpr int kTileWidth = 128;

DAVIT_ANYWHERE constexpr int strips_for(int columns) {
  return (columns + kScaleColumns - 1) / kScaleColumns;
}
constexpr int panels_for(int rows) { return (rows + kPanelRows - 1) / kPanelRows; }

// An IEEE binary16.
enum class Half : std::uint16_t {};

// To nearest, ties to even. `value` must be in range.
inline Half to_half(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t sign = bits >> 16 & 0x8000;
  const std::uint32_t size = bits & 0x7fffffff;
  // Beside 0.5, a float's last bit is worth a subnormal half's, so the addition does the rounding.
  const std::uint32_t subnormal =
      std::bit_cast<std::uint32_t>(std::bit_cast<float>(size) + 0.5F) & 0x7ff;
  const std::uint32_t normal = (size - (112U << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  // A mask and no branch, so that loops of this vectorise.
  const std::uint32_t small = -static_cast<std::uint32_t>(size < 113U << 23);
  return static_cast<Half>(sign | (subnormal & small) | (normal & ~small));
}

inline float to_float(Half half) {
  const auto bits = static_cast<std::uint32_t>(half);
  return std::bit_cast<float>((bits & 0x8000) << 16 | (bits & 0x7fff) << 13) * 0x1p112F;
}

// Sums down each column of a run of pixels.
struct ColumnSums {
  float flux[kTileWidth];
  float moment[kTileWidth];   // Light times y, from the middle.
  float deficit[kTileWidth];  // Of the pixels under zero, which hold nothing but noise.
};

// A NaN adds nothing.
DAVIT_ANYWHERE void add_pixel(float value, float y, float& flux, float& moment, float& deficit) {
  const float light = value > 0 ? value : 0;
  flux += light;
  moment += light * y;
  deficit += value < 0 ? -value : 0;
}

// What a subaperture's flux must exceed.
struct FluxFloor {
  float counts;
  float deficits;
};

// Gives the two slopes of the subaperture that starts at column `first`, and returns its flux. A
// dark or overflowing one has no flux and reads as its reference, so it pushes no actuator.
DAVIT_ANYWHERE float centroid(const ColumnSums& sums, int first, int size, FluxFloor floor,
                              const float* reference, float* slopes) {
  float total = 0;
  float deficit = 0;
  float x = 0;
  float y = 0;
  float place = 0.5F * static_cast<float>(1 - size);
  for (int i = first; i < first + size; ++i) {
    total += sums.flux[i];
    deficit += sums.deficit[i];
    x += sums.flux[i] * place;
    y += sums.moment[i];
    place += 1;
  }
  const bool lit = total > floor.counts && total > floor.deficits * deficit && total < 1e30F;
  slopes[0] = lit ? x / total - reference[0] : 0;
  slopes[1] = lit ? y / total - reference[1] : 0;
  return lit ? total : 0;
}

}  // namespace davit::rtc
