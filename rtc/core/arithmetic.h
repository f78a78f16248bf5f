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
// The widest run of pixels that is worked on at once, and so the widest subaperture.
inline constexpr int kTileWidth = 128;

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
  return static_cast<Half>(sign | (size < 113U << 23 ? subnormal : normal));
}

inline float to_float(Half half) {
  const auto bits = static_cast<std::uint32_t>(half);
  return std::bit_cast<float>((bits & 0x8000) << 16 | (bits & 0x7fff) << 13) * 0x1p112F;
}

// NaN gives 0.
DAVIT_ANYWHERE float calibrated(float raw, float gain, float offset) {
  const float value = raw * gain + offset;
  return value > 0 ? value : 0;
}

// Turns a subaperture's column sums into its two slopes. `moment` sums light times y, from the
// middle. A dark or overflowing subaperture reads as its reference, so it pushes no actuator.
DAVIT_ANYWHERE void centroid(const float* flux, const float* moment, int size, float min_flux,
                             const float* reference, float* slopes) {
  float total = 0;
  float x = 0;
  float y = 0;
  float place = 0.5F * static_cast<float>(1 - size);
  for (int i = 0; i < size; ++i) {
    total += flux[i];
    x += flux[i] * place;
    y += moment[i];
    place += 1;
  }
  const bool lit = total > min_flux && total < 1e30F;
  slopes[0] = lit ? x / total - reference[0] : 0;
  slopes[1] = lit ? y / total - reference[1] : 0;
}

}  // namespace davit::rtc
