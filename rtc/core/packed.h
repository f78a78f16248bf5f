#pragma once

#include <memory>

#include "rtc/core/model.h"
#include "rtc/core/slabs.h"

namespace davit::rtc {

struct PackedShape {
  Precision precision;
  int rows;
  int columns;
  SlabCounts counts = {};

  bool compressed() const { return counts.stages > 0; }
  std::size_t bytes() const;
};

// A matrix as the engines read it. It is one block of memory, which copies share, and which is the
// same in a pack and on a GPU. A true value is the stored one times its row's scale.
//
// A dense one is [panel][column][row in the panel], and in int8 each strip has a further scale. Its
// rows' scales are powers of two, so the rounding to fp16 does not depend on how ranks share a row.
// slabs.h describes a compressed one.
struct Packed : PackedShape {
  // Of zeros.
  explicit Packed(const PackedShape& shape);
  // In `block`, which is aligned to kAlignment. Nothing may be set if that is read-only.
  Packed(const PackedShape& shape, std::shared_ptr<std::byte> block);
  static constexpr std::size_t kAlignment = 64;

  template <class T>
  T* values_as() const {
    return reinterpret_cast<T*>(values.data());
  }
  // Whether the engines would stay inside its tables and their own arrays.
  bool sound() const;
  // For a dense one. Column i is column `order[i]` of `exact`, which is laid out as a panel.
  void set_panel(int panel, const float* exact, std::span<const int> order);
  // The product with x, in double.
  std::vector<double> times(std::span<const double> x) const;

  std::shared_ptr<std::byte> memory;
  std::span<Stage> stages;
  std::span<Slab> slabs;
  std::span<SlabSource> sources;
  std::span<float> scales;
  std::span<float> strip_scales;  // [panel][column / kScaleColumns]
  std::span<std::byte> values;
};

}  // namespace davit::rtc
