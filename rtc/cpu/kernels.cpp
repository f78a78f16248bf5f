#include "rtc/cpu/kernels.h"

#include <algorithm>
#include <concepts>

// There are arrays of vectors here, which instruction sets of unknown width cannot have.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | HWY_SSSE3)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "rtc/cpu/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// Arrays of vectors stay in registers only if their loops are unrolled. With a sanitizer's checks,
// that would take minutes to compile.
#ifdef DAVIT_SANITIZED
#define DAVIT_UNROLLED
#else
#define DAVIT_UNROLLED _Pragma("GCC unroll 32")
#endif

HWY_BEFORE_NAMESPACE();
namespace davit::rtc::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;
using Vector = hn::Vec<Floats>;
constexpr int kLanes = hn::MaxLanes(Floats());
constexpr int kPanelVectors = kPanelRows / kLanes;
// The CPU's own prefetching does not keep up once there is arithmetic between the loads.
constexpr int prefetch_bytes(Sweep sweep) {
  return sweep == Sweep::cached ? 0 : sweep == Sweep::few_streams ? 6144 : 768;
}
// So many panels are multiplied together, with their sums in registers.
constexpr int streams_for(Sweep sweep) {
  const int vectors = sweep == Sweep::many_streams ? 24 : 4;
  return std::max(vectors / kPanelVectors, 1);
}
constexpr int kSlabPrefetchBytes = 6144;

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

// Some panels of a dense matrix, `apart` from each other, and their sums.
template <class T, Sweep kSweep, int kPanels>
struct PanelSums {
  static constexpr int kAhead = prefetch_bytes(kSweep) / sizeof(T);
  static constexpr bool kScaled = std::is_same_v<T, std::int8_t>;

  // The columns must lie in one strip.
  template <int kColumns>
  HWY_INLINE void add(int first, const float* x) {
    DAVIT_UNROLLED
    for (int panel = 0; panel < kPanels; ++panel) {
      const T* strip = values + panel * apart * stride + std::size_t(first) * kPanelRows;
      DAVIT_UNROLLED
      for (int i = 0; i < kPanelVectors; ++i) {
        Vector& sum = sums[panel * kPanelVectors + i];
        Vector part = kScaled ? hn::Zero(Floats()) : sum;
        DAVIT_UNROLLED
        for (int column = 0; column < kColumns; ++column) {
          const int at = column * kPanelRows + i * kLanes;
          if (kAhead > 0 && at * sizeof(T) % 64 == 0) __builtin_prefetch(strip + at + kAhead);
          part = hn::MulAdd(widen(strip + at), hn::Set(Floats(), x[first + column]), part);
        }
        if constexpr (kScaled) {
          const float* scale = scales + panel * apart * strips + unsigned(first) / kScaleColumns;
          if (kAhead > 0 && i == 0) __builtin_prefetch(scale + 64);
          part = hn::MulAdd(part, hn::Set(Floats(), *scale), sum);
        }
        sum = part;
      }
    }
  }

  HWY_INLINE void add_stretch(int column, int end, const float* x, float* out) {
    DAVIT_UNROLLED
    for (Vector& sum : sums) sum = hn::Zero(Floats());
    if constexpr (kScaled) {
      for (; column < end && column % kScaleColumns != 0; ++column) add<1>(column, x);
      for (; column + kScaleColumns <= end; column += kScaleColumns) add<kScaleColumns>(column, x);
    }
    for (; column < end; ++column) add<1>(column, x);
    DAVIT_UNROLLED
    for (int i = 0; i < kPanels * kPanelVectors; ++i) {
      float* at = out + i / kPanelVectors * apart * kPanelRows + i % kPanelVectors * kLanes;
      hn::StoreU(hn::Add(widen(at), sums[i]), Floats(), at);
    }
  }

  std::size_t apart;
  const T* values;
  std::size_t stride;
  const float* scales;
  std::size_t strips;
  Vector sums[kPanels * kPanelVectors];
};

// Each stream runs through its own share of the panels, so it never has to start anew.
template <class T, Sweep kSweep, int kPanels = streams_for(kSweep)>
void multiply_streams(const Packed& matrix, Range panels, std::span<const int> edges,
                      const float* x, float* sums) {
  const std::size_t stride = std::size_t(matrix.columns) * kPanelRows;
  const std::size_t strips = matrix.strip_scales.empty() ? 0 : strips_for(matrix.columns);
  const int each = panels.size() / kPanels;
  for (int panel = panels.first; panel < panels.first + each; ++panel) {
    PanelSums<T, kSweep, kPanels> group{std::size_t(each),
                                        matrix.values_as<T>() + panel * stride,
                                        stride,
                                        matrix.strip_scales.data() + panel * strips,
                                        strips,
                                        {}};
    for (std::size_t next = 1; next < edges.size(); ++next)
      group.add_stretch(edges[next - 1], edges[next], x, sums + panel * kPanelRows);
  }
  if constexpr (kPanels > 1) {
    multiply_streams<T, kSweep, kPanels / 2>(matrix, {panels.first + each * kPanels, panels.end},
                                             edges, x, sums);
  }
}

template <class T>
void multiply_as(const Packed& matrix, Range panels, Sweep sweep, std::span<const int> edges,
                 const float* x, float* sums) {
  if (sweep == Sweep::cached) {
    multiply_streams<T, Sweep::cached>(matrix, panels, edges, x, sums);
  } else if (sweep == Sweep::few_streams) {
    multiply_streams<T, Sweep::few_streams>(matrix, panels, edges, x, sums);
  } else {
    multiply_streams<T, Sweep::many_streams>(matrix, panels, edges, x, sums);
  }
}

void multiply(const Packed& matrix, Range panels, Sweep sweep, std::span<const int> edges,
              const float* x, float* sums) {
  if (matrix.precision == Precision::fp16) {
    multiply_as<Half>(matrix, panels, sweep, edges, x, sums);
  } else if (matrix.precision == Precision::int8) {
    multiply_as<std::int8_t>(matrix, panels, sweep, edges, x, sums);
  } else {
    multiply_as<float>(matrix, panels, sweep, edges, x, sums);
  }
}

// So many vectors of a slab's rows, whose sums stay in registers.
template <int kVectors, class T>
HWY_INLINE void multiply_slab_rows(const T* values, const Slab& slab, const SlabSource* sources,
                                   const float* input, float* out, bool adds) {
  constexpr int kPerLine = 64 / sizeof(T);
  constexpr int kAhead = kSlabPrefetchBytes / sizeof(T);
  Vector sums[kVectors];
  DAVIT_UNROLLED
  for (int i = 0; i < kVectors; ++i) sums[i] = hn::Zero(Floats());
  const int pitch = slab.rows;
  for (const SlabSource* end = sources + slab.columns; sources != end; ++sources, values += pitch) {
    const Vector factor = hn::Set(Floats(), input[sources->index] * sources->scale);
    DAVIT_UNROLLED
    for (int i = 0; i < kVectors; ++i) {
      if (i * kLanes % kPerLine == 0) __builtin_prefetch(values + i * kLanes + kAhead);
      sums[i] = hn::MulAdd(widen(values + i * kLanes), factor, sums[i]);
    }
  }
  DAVIT_UNROLLED
  for (int i = 0; i < kVectors; ++i, out += kLanes)
    hn::StoreU(adds ? hn::Add(widen(out), sums[i]) : sums[i], Floats(), out);
}

template <class T>
void multiply_slab_of(const Packed& matrix, const Slab& slab, const float* input, float* out,
                      bool adds) {
  const T* values = matrix.values_as<T>() + slab.first_value;
  const SlabSource* sources = matrix.sources.data() + slab.first_source;
  out += slab.output;
  for (int row = 0; row < slab.rows; row += 8 * kLanes) {
    // Under eight vectors are left only where a panel has two or four.
    const int vectors = (slab.rows - row) / kLanes;
    if (vectors >= 8) {
      multiply_slab_rows<8>(values + row, slab, sources, input, out + row, adds);
    } else if (vectors == 6) {
      multiply_slab_rows<6>(values + row, slab, sources, input, out + row, adds);
    } else if (vectors == 4) {
      multiply_slab_rows<4>(values + row, slab, sources, input, out + row, adds);
    } else {
      multiply_slab_rows<2>(values + row, slab, sources, input, out + row, adds);
    }
  }
}

void slab_product(const Packed& matrix, const Slab& slab, const float* input, float* out,
                  bool adds) {
  if (adds && slab.columns == 0) return;
  if (matrix.precision == Precision::fp16) {
    multiply_slab_of<Half>(matrix, slab, input, out, adds);
  } else if (matrix.precision == Precision::int8) {
    multiply_slab_of<std::int8_t>(matrix, slab, input, out, adds);
  } else {
    multiply_slab_of<float>(matrix, slab, input, out, adds);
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
  int ahead = width * tile.size;
  for (int next = 0; next < width; next += kLanes) {
    // The last vector overlaps the one before, so that nothing is read beyond the tile.
    const int x = std::min(next, width - kLanes);
    Vector total = zero;
    Vector weighted = zero;
    Vector deficit = zero;
    for (int y = 0; y < tile.size; ++y, ahead += kLanes) {
      // For the next tile, whose tables follow and whose pixels mostly do.
      __builtin_prefetch(gain + ahead);
      __builtin_prefetch(offset + ahead);
      __builtin_prefetch(pixels + y * tile.pitch + x + width);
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

// It prefetches `kAhead` values ahead.
template <int kWays, int kAhead>
float sum_streams(std::span<const float> values) {
  constexpr int kLine = 16 / kLanes;
  const std::size_t length = values.size() / kWays / 16 * 16;
  Vector sum[kWays];
  for (Vector& one : sum) one = hn::Zero(Floats());
  for (std::size_t at = 0; at < length; at += 16) {
    DAVIT_UNROLLED
    for (int i = 0; i < kWays; ++i) {
      const float* next = values.data() + i * length + at;
      if (kAhead > 0) __builtin_prefetch(next + kAhead);
      DAVIT_UNROLLED
      for (int part = 0; part < kLine; ++part)
        sum[i] = hn::Add(sum[i], widen(next + part * kLanes));
    }
  }
  float total = 0;
  for (const Vector& one : sum) total += hn::GetLane(hn::SumOfLanes(Floats(), one));
  for (const float value : values.subspan(kWays * length)) total += value;
  return total;
}

float sum_all(std::span<const float> values, int way) {
  if (way == 0) return sum_streams<4, 0>(values);
  return way == 1 ? sum_streams<2, 1536>(values) : sum_streams<12, 192>(values);
}

template <class Words>
HWY_INLINE void decode_words(Words words, float* at) {
  const hn::Rebind<float, Words> floats;
  const auto big = hn::BitCast(words, hn::LoadU(floats, at));
  const auto middle = hn::Set(words, 0xff00);
  const auto bits =
      hn::Or(hn::Or(hn::ShiftLeft<24>(big), hn::ShiftLeft<8>(hn::And(big, middle))),
             hn::Or(hn::ShiftRight<24>(big), hn::And(hn::ShiftRight<8>(big), middle)));
  const auto all_ones = hn::Set(words, 0x7f800000);
  const auto exponent = hn::And(bits, all_ones);
  const auto finite = hn::IfThenElse(hn::Eq(exponent, all_ones), hn::Set(words, 0x7fc00000), bits);
  hn::StoreU(hn::BitCast(floats, hn::IfThenZeroElse(hn::Eq(exponent, hn::Zero(words)), finite)),
             floats, at);
}

void decode(std::span<float> values) {
  std::size_t at = 0;
  for (; at + kLanes <= values.size(); at += kLanes)
    decode_words(hn::Rebind<std::uint32_t, Floats>(), values.data() + at);
  for (; at < values.size(); ++at)
    decode_words(hn::CappedTag<std::uint32_t, 1>(), values.data() + at);
}

const char* name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace davit::rtc::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace davit::rtc {

HWY_EXPORT(multiply);
HWY_EXPORT(slab_product);
HWY_EXPORT(measure);
HWY_EXPORT(sum_all);
HWY_EXPORT(decode);
HWY_EXPORT(name);

void multiply_panels(const Packed& matrix, Range panels, Sweep sweep, std::span<const int> edges,
                     const float* x, float* sums) {
  HWY_DYNAMIC_DISPATCH(multiply)(matrix, panels, sweep, edges, x, sums);
}

void multiply_slab(const Packed& matrix, const Slab& slab, const float* input, float* out,
                   bool adds) {
  HWY_DYNAMIC_DISPATCH(slab_product)(matrix, slab, input, out, adds);
}

void measure_tile(const Tile& tile, const Calibration& calibration, PixelType type,
                  const std::byte* frame, float* slopes, float* flux) {
  HWY_DYNAMIC_DISPATCH(measure)(tile, calibration, type, frame, slopes, flux);
}

float sum_floats(std::span<const float> values, int way) {
  return HWY_DYNAMIC_DISPATCH(sum_all)(values, way);
}

void decode_fits_floats(std::span<float> values) { HWY_DYNAMIC_DISPATCH(decode)(values); }

Sweep best_sweep(std::size_t bytes) {
  // Not by the L3 cache's size: what a host reports may be many times what one core can use.
  if (bytes < 12 << 20) return Sweep::cached;
#if HWY_ARCH_X86
  if (__builtin_cpu_is("intel")) return Sweep::many_streams;
#endif
  return Sweep::few_streams;
}

const char* simd_name() { return HWY_DYNAMIC_DISPATCH(name)(); }

}  // namespace davit::rtc
#endif
