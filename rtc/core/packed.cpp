#include "rtc/core/packed.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace davit::rtc {
namespace {

// The exponent that puts the largest value between 2^14 and 2^15, which in fp16 leaves the most
// room for small ones.
int exponent_for(std::span<const double> row) {
  double largest = 0;
  for (const double value : row) largest = std::max(largest, std::abs(value));
  return largest > 0 ? std::max(std::ilogb(largest) - 14, -126) : 0;
}

// Stores up to one strip of a panel, and returns its scale.
float quantise(std::span<const float> values, std::int8_t* out) {
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  const float scale = std::max(largest / 127, 1e-20F);
  for (const float value : values)
    *out++ = static_cast<std::int8_t>(value / scale + std::copysign(0.5F, value));
  return scale;
}

template <class T>
void add_column(const T* values, double factor, double* sums) {
  for (int row = 0; row < kPanelRows; ++row) {
    if constexpr (std::is_same_v<T, Half>) {
      sums[row] += to_float(values[row]) * factor;
    } else {
      sums[row] += values[row] * factor;
    }
  }
}

}  // namespace

Packed::Packed(Precision stored_as, int rows, int column_count)
    : precision(stored_as),
      columns(column_count),
      values(size_of(precision) * panels_for(rows) * kPanelRows * columns),
      scales(panels_for(rows) * kPanelRows, 1),
      strip_scales(precision == Precision::int8 ? panels_for(rows) * strips_for(columns) : 0, 1) {}

void Packed::set_panel(int panel, std::span<const double> exact) {
  if (columns == 0) return;
  const auto rows = static_cast<int>(exact.size() / columns);
  std::array<double, kPanelRows> factors{};
  for (int row = 0; row < rows; ++row) {
    const int exponent =
        precision == Precision::fp32 ? 0 : exponent_for(exact.subspan(row * columns, columns));
    scales[panel * kPanelRows + row] = std::ldexp(1.0F, exponent);
    factors[row] = std::ldexp(1.0, -exponent);
  }
  std::array<float, std::size_t{kScaleColumns} * kPanelRows> room{};
  for (int first = 0; first < columns; first += kScaleColumns) {
    const int width = std::min(kScaleColumns, columns - first);
    for (int row = 0; row < rows; ++row) {
      for (int i = 0; i < width; ++i) {
        room[i * kPanelRows + row] =
            static_cast<float>(exact[row * columns + first + i] * factors[row]);
      }
    }
    const auto strip = std::span(room).first(width * kPanelRows);
    const std::size_t at = (std::size_t(panel) * columns + first) * kPanelRows;
    if (precision == Precision::fp32) {
      std::ranges::copy(strip, values.as<float>() + at);
    } else if (precision == Precision::fp16) {
      std::ranges::transform(strip, values.as<Half>() + at,
                             [](float value) { return to_half(value); });
    } else {
      strip_scales[panel * strips_for(columns) + first / kScaleColumns] =
          quantise(strip, values.as<std::int8_t>() + at);
    }
  }
}

std::vector<double> Packed::times(std::span<const double> x) const {
  std::vector<double> sums(scales.size());
  for (std::size_t panel = 0, at = 0; panel < sums.size() / kPanelRows; ++panel) {
    double* own = &sums[panel * kPanelRows];
    for (int column = 0; column < columns; ++column, at += kPanelRows) {
      if (precision == Precision::fp32) {
        add_column(values.as<float>() + at, x[column], own);
      } else if (precision == Precision::fp16) {
        add_column(values.as<Half>() + at, x[column], own);
      } else {
        const float scale = strip_scales[panel * strips_for(columns) + column / kScaleColumns];
        add_column(values.as<std::int8_t>() + at, x[column] * scale, own);
      }
    }
  }
  for (std::size_t row = 0; row < sums.size(); ++row) sums[row] *= scales[row];
  return sums;
}

}  // namespace davit::rtc
