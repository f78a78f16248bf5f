#include "rtc/core/packed.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "rtc/core/buffer.h"
#include "rtc/core/simd.h"

namespace davit::rtc {
namespace {

struct ArrayPlace {
  std::size_t offset;
  std::size_t count;
};

struct PackedLayout {
  explicit PackedLayout(const PackedShape& shape) {
    const std::size_t panels = panels_for(shape.rows);
    const bool has_strips = shape.precision == Precision::int8 && !shape.compressed();
    const std::size_t count =
        shape.compressed() ? shape.counts.values : panels * kPanelRows * shape.columns;
    stages = append(shape.counts.stages, sizeof(Stage));
    slabs = append(shape.counts.slabs, sizeof(Slab));
    sources = append(shape.counts.sources, sizeof(SlabSource));
    scales = append(panels * kPanelRows, sizeof(float));
    strip_scales = append(has_strips ? panels * strips_for(shape.columns) : 0, sizeof(float));
    values = append(count * size_of(shape.precision), 1);
  }
  ArrayPlace append(std::size_t count, std::size_t each) {
    const ArrayPlace place{bytes, count};
    bytes += (count * each + Packed::kAlignment - 1) / Packed::kAlignment * Packed::kAlignment;
    return place;
  }

  std::size_t bytes = 0;
  ArrayPlace stages{}, slabs{}, sources{}, scales{}, strip_scales{}, values{};
};

std::shared_ptr<std::byte> zeroed_block(std::size_t bytes) {
  const auto buffer = std::make_shared<Buffer>(bytes);
  return {buffer, buffer->data()};
}

using PanelColumn = std::array<float, kPanelRows>;

// As integers, which unlike floats the compiler may compare in any order.
DAVIT_INLINE std::int32_t size_bits(float value) {
  return std::bit_cast<std::int32_t>(value) & 0x7fffffff;
}

DAVIT_WIDEST void find_largest(const float* exact, const int* order, int columns, float* out) {
  std::int32_t most[kPanelRows]{};
  for (int column = 0; column < columns; ++column) {
    const float* values = exact + std::size_t(order[column]) * kPanelRows;
    for (int row = 0; row < kPanelRows; ++row)
      most[row] = std::max(most[row], size_bits(values[row]));
  }
  std::memcpy(out, most, sizeof most);
}

DAVIT_WIDEST void store_halves(const float* exact, const int* order, int columns,
                               const float* factors, Half* __restrict out) {
  for (int column = 0; column < columns; ++column, out += kPanelRows) {
    const float* values = exact + std::size_t(order[column]) * kPanelRows;
    for (int row = 0; row < kPanelRows; ++row) out[row] = to_half(values[row] * factors[row]);
  }
}

DAVIT_WIDEST void store_bytes(const float* exact, const int* order, int columns,
                              const float* factors, std::int8_t* __restrict out, float* scales) {
  for (int first = 0; first < columns; first += kScaleColumns) {
    const int width = std::min(kScaleColumns, columns - first);
    float strip[kScaleColumns][kPanelRows];
    std::int32_t most = 0;
    for (int i = 0; i < width; ++i) {
      const float* values = exact + std::size_t(order[first + i]) * kPanelRows;
      for (int row = 0; row < kPanelRows; ++row) {
        strip[i][row] = values[row] * factors[row];
        most = std::max(most, size_bits(strip[i][row]));
      }
    }
    const float scale = *scales++ = std::max(std::bit_cast<float>(most) / 127, 1e-20F);
    const float inverse = 1 / scale;
    for (int i = 0; i < width; ++i, out += kPanelRows) {
      for (int row = 0; row < kPanelRows; ++row) {
        const float value = strip[i][row];
        out[row] = static_cast<std::int8_t>(value * inverse + std::copysign(0.5F, value));
      }
    }
  }
}

// sums += the columns, each kPanelRows long and `pitch` after the last, times their factors.
template <class T>
DAVIT_INLINE void add_columns_of(const T* values, std::size_t pitch, const double* factors,
                                 int columns, double* __restrict sums) {
  for (int column = 0; column < columns; ++column, values += pitch) {
    __builtin_prefetch(values + 32 * pitch);
    for (int row = 0; row < kPanelRows; ++row) {
      if constexpr (std::is_same_v<T, Half>) {
        sums[row] += to_float(values[row]) * factors[column];
      } else {
        sums[row] += static_cast<float>(values[row]) * factors[column];
      }
    }
  }
}

DAVIT_WIDEST void add_columns_exactly(const Packed& matrix, std::size_t first, std::size_t pitch,
                                      const double* factors, int columns, double* sums) {
  if (matrix.precision == Precision::fp32) {
    add_columns_of(matrix.values_as<float>() + first, pitch, factors, columns, sums);
  } else if (matrix.precision == Precision::fp16) {
    add_columns_of(matrix.values_as<Half>() + first, pitch, factors, columns, sums);
  } else {
    add_columns_of(matrix.values_as<std::int8_t>() + first, pitch, factors, columns, sums);
  }
}

void add_dense_product(const Packed& matrix, std::span<const double> x, double* sums) {
  std::vector<double> factors(x.begin(), x.begin() + matrix.columns);
  const int strips = strips_for(matrix.columns);
  for (std::size_t panel = 0; panel < matrix.scales.size() / kPanelRows; ++panel) {
    if (matrix.precision == Precision::int8) {
      const float* scales = matrix.strip_scales.data() + panel * strips;
      for (std::size_t i = 0; i < factors.size(); ++i)
        factors[i] = x[i] * scales[i / kScaleColumns];
    }
    add_columns_exactly(matrix, panel * matrix.columns * kPanelRows, kPanelRows, factors.data(),
                        matrix.columns, sums + panel * kPanelRows);
  }
}

void add_compressed_product(const Packed& matrix, std::span<const double> x, double* sums) {
  std::vector<double> coefficients(matrix.counts.coefficients);
  std::vector<double> factors;
  for (const Stage& stage : matrix.stages) {
    for (int index = stage.first; index < stage.end; ++index) {
      const Slab& slab = matrix.slabs[index];
      factors.clear();
      for (const auto [at, scale] : matrix.sources.subspan(slab.first_source, slab.columns))
        factors.push_back((slab.reads_coefficients != 0 ? coefficients[at] : x[at]) * scale);
      double* out = (index < stage.middle ? coefficients.data() : sums) + slab.output;
      for (int top = 0; top < slab.rows; top += kPanelRows) {
        add_columns_exactly(matrix, slab.first_value + top, slab.rows, factors.data(), slab.columns,
                            out + top);
      }
    }
  }
}

bool lies_within(std::int64_t first, std::int64_t count, std::int64_t size) {
  return first >= 0 && count >= 0 && first <= size && count <= size - first;
}

bool sound_slab(const Packed& matrix, const Slab& slab) {
  const std::int64_t inputs =
      slab.reads_coefficients != 0 ? matrix.counts.coefficients : matrix.columns;
  return slab.rows > 0 && slab.rows <= kSlabRows && slab.rows % kPanelRows == 0 &&
         slab.first_value % kPanelRows == 0 &&
         lies_within(slab.first_value, std::int64_t{slab.rows} * slab.columns,
                     matrix.counts.values) &&
         lies_within(slab.first_source, slab.columns, matrix.counts.sources) &&
         std::ranges::all_of(
             matrix.sources.subspan(slab.first_source, slab.columns),
             [&](SlabSource source) { return lies_within(source.index, 1, inputs); });
}

}  // namespace

std::size_t PackedShape::bytes() const { return PackedLayout(*this).bytes; }

Packed::Packed(const PackedShape& shape) : Packed(shape, zeroed_block(shape.bytes())) {
  std::ranges::fill(scales, 1);
}

Packed::Packed(const PackedShape& shape, std::shared_ptr<std::byte> block)
    : PackedShape(shape), memory(std::move(block)) {
  const PackedLayout layout(shape);
  const auto point = [&]<class T>(std::span<T>& array, ArrayPlace place) {
    array = {reinterpret_cast<T*>(memory.get() + place.offset), place.count};
  };
  point(stages, layout.stages);
  point(slabs, layout.slabs);
  point(sources, layout.sources);
  point(scales, layout.scales);
  point(strip_scales, layout.strip_scales);
  point(values, layout.values);
}

bool Packed::sound() const {
  int next = 0;
  for (const Stage& stage : stages) {
    const bool ordered = stage.first == next && stage.first <= stage.middle &&
                         stage.middle <= stage.end && stage.end <= counts.slabs;
    if (!ordered || (stage.end > next && stage.end - stage.middle != 2 * row_groups_for(rows)))
      return false;
    for (; next < stage.end; ++next) {
      const Slab& slab = slabs[next];
      const int top = (next - stage.middle) / 2 * kSlabRows;
      const bool placed =
          next < stage.middle
              ? slab.reads_coefficients == 0 &&
                    lies_within(slab.output, slab.rows, counts.coefficients)
              : slab.output == top &&
                    slab.rows == std::min<std::int64_t>(kSlabRows, std::ssize(scales) - top);
      if (!placed || !sound_slab(*this, slab)) return false;
    }
  }
  return counts.coefficients <= most_coefficients(rows, columns);
}

void Packed::set_panel(int panel, const float* exact, std::span<const int> order) {
  const int* picked = order.first(columns).data();
  const std::size_t first = std::size_t(panel) * columns * kPanelRows;
  if (precision == Precision::fp32) {
    for (std::size_t i = 0; i < std::size_t(columns); ++i) {
      std::copy_n(exact + std::size_t(picked[i]) * kPanelRows, kPanelRows,
                  values_as<float>() + first + i * kPanelRows);
    }
    return;
  }
  PanelColumn largest{};
  PanelColumn factors{};
  find_largest(exact, picked, columns, largest.data());
  for (int row = 0; row < kPanelRows; ++row) {
    // The largest value goes between 2^14 and 2^15, which in fp16 leaves most room for small ones.
    const int exponent =
        largest[row] > 0 ? std::clamp(std::ilogb(largest[row]), -112, 127) - 14 : 0;
    scales[panel * kPanelRows + row] = std::ldexp(1.0F, exponent);
    factors[row] = std::ldexp(1.0F, -exponent);
  }
  if (precision == Precision::fp16) {
    store_halves(exact, picked, columns, factors.data(), values_as<Half>() + first);
  } else {
    store_bytes(exact, picked, columns, factors.data(), values_as<std::int8_t>() + first,
                strip_scales.data() + std::size_t(panel) * strips_for(columns));
  }
}

std::vector<double> Packed::times(std::span<const double> x) const {
  std::vector<double> sums(scales.size());
  if (compressed()) {
    add_compressed_product(*this, x, sums.data());
  } else {
    add_dense_product(*this, x, sums.data());
  }
  for (std::size_t row = 0; row < sums.size(); ++row) sums[row] *= scales[row];
  return sums;
}

}  // namespace davit::rtc
