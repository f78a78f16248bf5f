#include "rtc/cpu/kernels.h"

#include <concepts>

// There are arrays of vectors here, which instruction sets of unknown width cannot have.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | HWY_SSSE3)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "rtc/cpu/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace davit::rtc::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;
using Vector = hn::Vec<Floats>;
constexpr int kLanes = hn::MaxLanes(Floats());
// One core gets the most from memory when it reads about this many streams by turns, a few cache
// lines at a time, and asks for each line this far ahead.
constexpr int kStreams = 12;
constexpr int kColumnsAtOnce = kScaleColumns;
constexpr int kPrefetchBytes = 768;
template <class T>
constexpr std::size_t kPrefetchItems = kPrefetchBytes / sizeof(T);

HWY_INLINE Vector widen(const float* at) { return hn::LoadU(Floats(), at); }

HWY_INLINE Vector widen(const Half* at) {
  const hn::Rebind<hwy::float16_t, Floats> halves;
  return hn::PromoteTo(Floats(), hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(at)));
}

template <std::integral T>
HWY_INLINE Vector widen(const T* at) {
  const hn::Rebind<T, Floats> narrow;
  const hn::Rebind<std::int32_t, Floats> wide;
  return hn::ConvertTo(Floats(), hn::PromoteTo(wide, hn::LoadU(narrow, at)));
}

// The columns must lie in one strip.
template <int kColumns, class T>
HWY_INLINE void add_columns(const Packed& packed, Range panels, int first, const float* x,
                            float* HWY_RESTRICT sums) {
  constexpr int kPerLine = 64 / sizeof(T);
  constexpr bool kScaled = std::is_same_v<T, std::int8_t>;
  const std::size_t stride = std::size_t(packed.columns) * kPanelRows;
  const T* matrix = packed.values.as<T>() + panels.first * stride + first * kPanelRows;
  const float* scales = packed.strip_scales.data();
  const int strips = strips_for(packed.columns);
  Vector factors[kColumns];
#pragma GCC unroll 4
  for (int column = 0; column < kColumns; ++column)
    factors[column] = hn::Set(Floats(), x[first + column]);
  for (int panel = panels.first; panel < panels.end;
       ++panel, matrix += stride, sums += kPanelRows) {
#pragma GCC unroll 8
    for (int row = 0; row < kPanelRows; row += kLanes) {
      Vector sum = kScaled ? hn::Zero(Floats()) : widen(sums + row);
#pragma GCC unroll 4
      for (int column = 0; column < kColumns; ++column) {
        const T* at = matrix + column * kPanelRows + row;
        if ((column * kPanelRows + row) % kPerLine == 0) __builtin_prefetch(at + kPrefetchItems<T>);
        sum = hn::MulAdd(widen(at), factors[column], sum);
      }
      if constexpr (kScaled) {
        const Vector scale = hn::Set(Floats(), scales[panel * strips + first / kScaleColumns]);
        sum = hn::MulAdd(sum, scale, widen(sums + row));
      }
      hn::StoreU(sum, Floats(), sums + row);
    }
  }
}

template <class T>
void multiply_group(const Packed& matrix, Range panels, std::span<const int> edges, const float* x,
                    float* sums) {
  const int rows = panels.size() * kPanelRows;
  sums += panels.first * kPanelRows;
  HWY_ALIGN_MAX float stretch[kStreams * kPanelRows];
  for (std::size_t next = 1; next < edges.size(); ++next) {
    std::fill_n(stretch, rows, 0.0F);
    int column = edges[next - 1];
    const int end = edges[next];
    for (; column < end && column % kColumnsAtOnce != 0; ++column)
      add_columns<1, T>(matrix, panels, column, x, stretch);
    for (; column + kColumnsAtOnce <= end; column += kColumnsAtOnce) {
      add_columns<kColumnsAtOnce, T>(matrix, panels, column, x, stretch);
    }
    for (; column < end; ++column) add_columns<1, T>(matrix, panels, column, x, stretch);
    for (int row = 0; row < rows; row += kLanes) {
      hn::StoreU(hn::Add(widen(sums + row), widen(stretch + row)), Floats(), sums + row);
    }
  }
}

void multiply(const Packed& matrix, Range panels, bool backwards, std::span<const int> edges,
              const float* x, float* sums) {
  const int groups = (panels.size() + kStreams - 1) / kStreams;
  for (int turn = 0; turn < groups; ++turn) {
    const Range within = Shard{backwards ? groups - 1 - turn : turn, groups}.of(panels.size());
    const Range group{panels.first + within.first, panels.first + within.end};
    if (matrix.precision == Precision::fp16) {
      multiply_group<Half>(matrix, group, edges, x, sums);
    } else if (matrix.precision == Precision::int8) {
      multiply_group<std::int8_t>(matrix, group, edges, x, sums);
    } else {
      multiply_group<float>(matrix, group, edges, x, sums);
    }
  }
}

template <class Pixel>
void sum_columns(const Tile& tile, const Pixel* pixels, const float* gain, const float* offset,
                 ColumnSums& sums) {
  const int width = tile.size * tile.count;
  const float top = 0.5F * static_cast<float>(1 - tile.size);
  if (width < kLanes) {
    for (int x = 0; x < width; ++x) {
      sums.flux[x] = sums.moment[x] = sums.deficit[x] = 0;
      for (int y = 0; y < tile.size; ++y) {
        const auto raw = static_cast<float>(pixels[y * tile.pitch + x]);
        add_pixel(raw * gain[y * width + x] + offset[y * width + x], top + static_cast<float>(y),
                  sums.flux[x], sums.moment[x], sums.deficit[x]);
      }
    }
    return;
  }
  const Vector zero = hn::Zero(Floats());
  for (int next = 0; next < width; next += kLanes) {
    // The last vector overlaps the one before, so that nothing is read beyond the tile.
    const int x = std::min(next, width - kLanes);
    Vector total = zero;
    Vector weighted = zero;
    Vector deficit = zero;
    for (int y = 0; y < tile.size; ++y) {
      const Vector value = hn::MulAdd(widen(pixels + y * tile.pitch + x),
                                      widen(gain + y * width + x), widen(offset + y * width + x));
      const Vector light = hn::IfThenElseZero(hn::Gt(value, zero), value);
      total = hn::Add(total, light);
      deficit = hn::Sub(deficit, hn::IfThenElseZero(hn::Lt(value, zero), value));
      weighted = hn::MulAdd(light, hn::Set(Floats(), top + static_cast<float>(y)), weighted);
    }
    hn::StoreU(total, Floats(), sums.flux + x);
    hn::StoreU(weighted, Floats(), sums.moment + x);
    hn::StoreU(deficit, Floats(), sums.deficit + x);
  }
}

void measure(const Tile& tile, const Calibration& calibration, PixelType type,
             const std::byte* frame, float* slopes, float* flux) {
  const float* reference = calibration.reference.data() + tile.column;
  const float* floats = reinterpret_cast<const float*>(frame) + tile.pixel;
  slopes += tile.column;
  if (tile.size == 0) {
    for (int i = 0; i < tile.count; ++i) slopes[i] = floats[i] - reference[i];
    return;
  }
  ColumnSums sums;
  const float* gain = calibration.gain.data() + tile.table;
  const float* offset = calibration.offset.data() + tile.table;
  if (type == PixelType::uint16) {
    sum_columns(tile, reinterpret_cast<const std::uint16_t*>(frame) + tile.pixel, gain, offset,
                sums);
  } else {
    sum_columns(tile, floats, gain, offset, sums);
  }
  for (int i = 0; i < tile.count; ++i, reference += 2, slopes += 2) {
    flux[tile.subaperture + i] =
        centroid(sums, i * tile.size, tile.size, tile.floor, reference, slopes);
  }
}

float sum_all(std::span<const float> values) {
  const std::size_t length = values.size() / kStreams / kLanes * kLanes;
  Vector sum[kStreams];
  for (Vector& one : sum) one = hn::Zero(Floats());
  for (std::size_t at = 0; at < length; at += kLanes) {
#pragma GCC unroll 12
    for (int i = 0; i < kStreams; ++i) {
      const float* next = values.data() + i * length + at;
      __builtin_prefetch(next + kPrefetchItems<float>);
      sum[i] = hn::Add(sum[i], widen(next));
    }
  }
  float total = 0;
  for (const Vector& one : sum) total += hn::GetLane(hn::SumOfLanes(Floats(), one));
  for (const float value : values.subspan(kStreams * length)) total += value;
  return total;
}

const char* name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace davit::rtc::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace davit::rtc {

HWY_EXPORT(multiply);
HWY_EXPORT(measure);
HWY_EXPORT(sum_all);
HWY_EXPORT(name);

void multiply_panels(const Packed& matrix, Range panels, bool backwards, std::span<const int> edges,
                     const float* x, float* sums) {
  HWY_DYNAMIC_DISPATCH(multiply)(matrix, panels, backwards, edges, x, sums);
}

void measure_tile(const Tile& tile, const Calibration& calibration, PixelType type,
                  const std::byte* frame, float* slopes, float* flux) {
  HWY_DYNAMIC_DISPATCH(measure)(tile, calibration, type, frame, slopes, flux);
}

float sum_floats(std::span<const float> values) { return HWY_DYNAMIC_DISPATCH(sum_all)(values); }

const char* simd_name() { return HWY_DYNAMIC_DISPATCH(name)(); }

}  // namespace davit::rtc
#endif
