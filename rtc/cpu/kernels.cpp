#include "rtc/cpu/kernels.h"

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
constexpr int kColumnsAtOnce = 4;
constexpr int kPrefetchBytes = 768;
template <class T>
constexpr std::size_t kPrefetchItems = kPrefetchBytes / sizeof(T);

HWY_INLINE Vector widen(const float* at) { return hn::LoadU(Floats(), at); }

HWY_INLINE Vector widen(const Half* at) {
  const hn::Rebind<hwy::float16_t, Floats> halves;
  return hn::PromoteTo(Floats(), hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(at)));
}

HWY_INLINE Vector widen(const std::uint16_t* at) {
  const hn::Rebind<std::uint16_t, Floats> narrow;
  const hn::Rebind<std::int32_t, Floats> wide;
  return hn::ConvertTo(Floats(), hn::PromoteTo(wide, hn::LoadU(narrow, at)));
}

template <int kColumns, class T>
HWY_INLINE void add_columns(int panels, const T* matrix, std::size_t stride, const float* x,
                            float* HWY_RESTRICT sums) {
  constexpr int kPerLine = 64 / sizeof(T);
  Vector factors[kColumns];
#pragma GCC unroll 4
  for (int column = 0; column < kColumns; ++column) factors[column] = hn::Set(Floats(), x[column]);
  for (int panel = 0; panel < panels; ++panel, matrix += stride, sums += kPanelRows) {
#pragma GCC unroll 8
    for (int row = 0; row < kPanelRows; row += kLanes) {
      Vector sum = widen(sums + row);
#pragma GCC unroll 4
      for (int column = 0; column < kColumns; ++column) {
        const T* at = matrix + column * kPanelRows + row;
        if (row % kPerLine == 0) __builtin_prefetch(at + kPrefetchItems<T>);
        sum = hn::MulAdd(widen(at), factors[column], sum);
      }
      hn::StoreU(sum, Floats(), sums + row);
    }
  }
}

template <class T>
void multiply_group(const Packed& matrix, Range panels, std::span<const int> edges, const float* x,
                    float* sums) {
  const std::size_t stride = std::size_t(matrix.columns) * kPanelRows;
  const T* values = matrix.values.as<T>() + panels.first * stride;
  const int rows = panels.size() * kPanelRows;
  sums += panels.first * kPanelRows;
  HWY_ALIGN_MAX float stretch[kStreams * kPanelRows];
  for (std::size_t next = 1; next < edges.size(); ++next) {
    std::fill_n(stretch, rows, 0.0F);
    std::ptrdiff_t column = edges[next - 1];
    const int end = edges[next];
    for (; column + kColumnsAtOnce <= end; column += kColumnsAtOnce) {
      add_columns<kColumnsAtOnce>(panels.size(), values + column * kPanelRows, stride, x + column,
                                  stretch);
    }
    for (; column < end; ++column) {
      add_columns<1>(panels.size(), values + column * kPanelRows, stride, x + column, stretch);
    }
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
    } else {
      multiply_group<float>(matrix, group, edges, x, sums);
    }
  }
}

template <class Pixel>
void sum_columns(const Tile& tile, const Pixel* pixels, const float* gain, const float* offset,
                 float* flux, float* moment) {
  const int width = tile.size * tile.count;
  const float top = 0.5F * static_cast<float>(1 - tile.size);
  if (width < kLanes) {
    for (int x = 0; x < width; ++x) {
      flux[x] = moment[x] = 0;
      for (int y = 0; y < tile.size; ++y) {
        const float light = calibrated(static_cast<float>(pixels[y * tile.pitch + x]),
                                       gain[y * width + x], offset[y * width + x]);
        flux[x] += light;
        moment[x] += light * (top + static_cast<float>(y));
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
    for (int y = 0; y < tile.size; ++y) {
      const Vector value = hn::MulAdd(widen(pixels + y * tile.pitch + x),
                                      widen(gain + y * width + x), widen(offset + y * width + x));
      const Vector light = hn::IfThenElseZero(hn::Gt(value, zero), value);
      total = hn::Add(total, light);
      weighted = hn::MulAdd(light, hn::Set(Floats(), top + static_cast<float>(y)), weighted);
    }
    hn::StoreU(total, Floats(), flux + x);
    hn::StoreU(weighted, Floats(), moment + x);
  }
}

void measure(const Plan& plan, const Tile& tile, const std::byte* frame, float* slopes) {
  float flux[kTileWidth];
  float moment[kTileWidth];
  const float* gain = plan.gain.data() + tile.table;
  const float* offset = plan.offset.data() + tile.table;
  if (plan.pixel_type == PixelType::uint16) {
    sum_columns(tile, reinterpret_cast<const std::uint16_t*>(frame) + tile.pixel, gain, offset,
                flux, moment);
  } else {
    sum_columns(tile, reinterpret_cast<const float*>(frame) + tile.pixel, gain, offset, flux,
                moment);
  }
  for (int i = 0; i < tile.count; ++i) {
    const int column = tile.column + 2 * i;
    centroid(flux + i * tile.size, moment + i * tile.size, tile.size, tile.min_flux,
             plan.reference.data() + column, slopes + column);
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

void measure_tile(const Plan& plan, const Tile& tile, const std::byte* frame, float* slopes) {
  HWY_DYNAMIC_DISPATCH(measure)(plan, tile, frame, slopes);
}

float sum_floats(std::span<const float> values) { return HWY_DYNAMIC_DISPATCH(sum_all)(values); }

const char* simd_name() { return HWY_DYNAMIC_DISPATCH(name)(); }

}  // namespace davit::rtc
#endif
