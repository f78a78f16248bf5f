#include "rtc/core/low_rank.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "rtc/core/simd.h"

namespace davit::rtc {
namespace {

// Of the power method. What a rank misses is left for the next, so it need not converge.
constexpr int kPowerSteps = 3;

DAVIT_INLINE float dot(const float* a, const float* b) {
  Floats8 sums[2]{};
#pragma GCC unroll 16
  for (int i = 0; i < kSlabRows / 8; ++i) {
    Floats8 left;
    Floats8 right;
    std::memcpy(&left, a + 8 * i, sizeof left);
    std::memcpy(&right, b + 8 * i, sizeof right);
    sums[i % 2] += left * right;
  }
  const Floats8 sum = sums[0] + sums[1];
  return ((sum[0] + sum[4]) + (sum[1] + sum[5])) + ((sum[2] + sum[6]) + (sum[3] + sum[7]));
}

DAVIT_WIDEST void tile_transposed_times(std::span<const TileVector> columns, const float* u,
                                        float* __restrict v) {
  for (const TileVector& column : columns) *v++ = dot(column.data(), u);
}

DAVIT_WIDEST void tile_times(std::span<const TileVector> columns, const float* v,
                             float* __restrict u) {
  std::fill_n(u, kSlabRows, 0.0F);
  for (const TileVector& column : columns) {
    const float* values = column.data();
    const float factor = *v++;
    for (int row = 0; row < kSlabRows; ++row) u[row] += values[row] * factor;
  }
}

DAVIT_WIDEST void take_out(std::span<TileVector> columns, const TileRank& rank, float* squares) {
  const float* __restrict u = rank.u.data();
  const float* v = rank.v.data();
  for (TileVector& column : columns) {
    float* __restrict values = column.data();
    const float factor = *v++ * rank.scale;
    for (int row = 0; row < kSlabRows; ++row) values[row] -= u[row] * factor;
    *squares++ = dot(values, values);
  }
}

}  // namespace

float round_to(Precision precision, TileVector& values) {
  float largest = 1e-30F;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  const float scale = precision == Precision::int8 ? largest / 127 : largest;
  for (float& value : values) value /= scale;
  if (precision == Precision::int8) {
    for (float& value : values)
      value = static_cast<float>(static_cast<int>(value + std::copysign(0.5F, value)));
  } else if (precision == Precision::fp16) {
    for (float& value : values) value = to_float(to_half(value));
  }
  return scale;
}

Deflation::Deflation(std::span<TileVector> columns, Precision precision)
    : columns_(columns), precision_(precision) {
  take_out(columns_, {}, squares_.data());
}

TileRank Deflation::next() {
  TileRank rank{columns_[std::ranges::max_element(squares_) - squares_.begin()], {}, 0};
  for (int step = 1; step <= kPowerSteps; ++step) {
    round_to(Precision::fp32, rank.u);
    tile_transposed_times(columns_, rank.u.data(), rank.v.data());
    round_to(step == kPowerSteps ? precision_ : Precision::fp32, rank.v);
    tile_times(columns_, rank.v.data(), rank.u.data());
  }
  const float length = dot(rank.v.data(), rank.v.data());
  rank.scale = round_to(precision_, rank.u) / std::max(length, 1.0F);
  take_out(columns_, rank, squares_.data());
  return rank;
}

double Deflation::error() const { return std::accumulate(squares_.begin(), squares_.end(), 0.0); }

}  // namespace davit::rtc
