// The GPU's arithmetic, written for any `Group`: a thread block, or one CPU thread that plays all
// of a block's threads in turn. A Group has:
//   index, count         its number among the groups, and how many there are
//   scratch              its shared memory
//   each(f)              f(thread) on every thread, then a barrier
//   one(f)               f() on one thread, between two barriers; gives all threads its result
//   fresh(pointer)       a load of host memory, past every cache
//   shared(pointer)      a load of what another group wrote
//   eight(pointer)       a load of eight matrix values, as they are stored
//   add(sums, eight, x)  sums += eight * x
//   read, write, count_up  flags, with acquire and release; `_host` for those that the host shares
//   pause()
//
// Nothing here is `const __restrict__`: all of it changes under the resident kernel, and nvcc
// would keep a stale copy.
#pragma once

#include "rtc/core/arithmetic.h"
#include "rtc/core/plan.h"

namespace davit::rtc::gpu {

inline constexpr int kThreads = kTileWidth;
// A thread takes eight rows of a panel, in every kColumnLanes-th column. A warp so reads one
// stretch of memory, and a column has the same thread however the blocks are batched.
inline constexpr int kRowsEach = 8;
inline constexpr int kRowLanes = kPanelRows / kRowsEach;
inline constexpr int kColumnLanes = kThreads / kRowLanes;
inline constexpr int kPartials = kThreads * kRowsEach;

using Flag = std::uint64_t;

struct Scratch {
  float values[kPartials];
  Flag result;
};

struct MatrixView {
  void* values;
  float* scales;
  int columns;
};

struct Bank {
  MatrixView reconstructor, feedback;
};

struct RingView {
  std::byte* first;
  std::size_t stride;
};

// In host memory, which the GPU reaches across the bus. See resident.h for the flags.
struct Mailbox {
  alignas(128) Flag posted;
  alignas(128) Flag finished;
};

// In the GPU's memory.
struct Flags {
  alignas(128) Flag arrived;
  alignas(128) Flag measured;
  alignas(128) Flag panels_done;
};

// A kernel's argument. Pointers are the GPU's.
struct Work {
  Precision precision;
  PixelType pixel_type;
  int panels, tile_count, block_count;
  Bank banks[2];
  Tile* tiles;
  Block* blocks;
  int* edges;
  float *gain, *offset, *reference;
  RingView* rings;

  float *shape, *slopes;
  float* partials;  // [panel][row of the thread][thread]
  float* feedback_sums;
  Flags* flags;
  Flag* tiles_done;  // For each block, over all frames.

  Mailbox* mailbox;
  float *host_shape, *host_slopes, *host_sums;
};

// A parameter cannot be indexed at run time without a copy to slow local memory.
DAVIT_ANYWHERE Bank bank_of(const Work& work, int bank) {
  return bank == 0 ? work.banks[0] : work.banks[1];
}

template <class Group>
DAVIT_ANYWHERE void fetch_shape(Group& group, const Work& work) {
  constexpr int kAtOnce = 16;  // A trip across the bus is slow, so many are under way together.
  const int count = work.banks[0].feedback.columns;
  group.each([&](int thread) {
    for (int first = thread; first < count; first += kAtOnce * kThreads) {
      float values[kAtOnce];
      for (int i = 0; i < kAtOnce; ++i) {
        const int at = first + i * kThreads;
        values[i] = at < count ? Group::fresh(work.host_shape + at) : 0;
      }
      for (int i = 0; i < kAtOnce; ++i) {
        if (first + i * kThreads < count) work.shape[first + i * kThreads] = values[i];
      }
    }
  });
}

// This is the upload: pixels cross the bus straight from the ring into the sums, and only those of
// valid subapertures.
template <class Pixel, class Group>
DAVIT_ANYWHERE void sum_column(const Work& work, const Tile& tile, int slot, int x, float* flux,
                               float* moment) {
  constexpr int kAtOnce = 8;
  const RingView ring = work.rings[tile.sensor];
  const Pixel* pixels = reinterpret_cast<Pixel*>(ring.first + slot * ring.stride) + tile.pixel + x;
  const int width = tile.size * tile.count;
  float total = 0;
  float weighted = 0;
  for (int top = 0; top < tile.size; top += kAtOnce) {
    Pixel raw[kAtOnce];
    for (int i = 0; i < kAtOnce; ++i) {
      raw[i] = top + i < tile.size ? Group::fresh(pixels + (top + i) * tile.pitch) : Pixel{};
    }
    for (int i = 0; i < kAtOnce; ++i) {
      if (top + i >= tile.size) continue;
      const std::size_t at = tile.table + (top + i) * width + x;
      const float light = calibrated(static_cast<float>(raw[i]), work.gain[at], work.offset[at]);
      total += light;
      weighted += light * (static_cast<float>(top + i) + 0.5F * static_cast<float>(1 - tile.size));
    }
  }
  flux[x] = total;
  moment[x] = weighted;
}

template <class Group>
DAVIT_ANYWHERE void measure(Group& group, const Work& work, const Tile& tile, int slot) {
  float* flux = group.scratch->values;
  float* moment = flux + kTileWidth;
  group.each([&](int x) {
    if (x >= tile.size * tile.count) return;
    if (work.pixel_type == PixelType::uint16) {
      sum_column<std::uint16_t, Group>(work, tile, slot, x, flux, moment);
    } else {
      sum_column<float, Group>(work, tile, slot, x, flux, moment);
    }
  });
  group.each([&](int i) {
    if (i >= tile.count) return;
    const int column = tile.column + 2 * i;
    float slopes[2];
    centroid(flux + i * tile.size, moment + i * tile.size, tile.size, tile.min_flux,
             work.reference + column, slopes);
    for (int axis = 0; axis < 2; ++axis) {
      work.slopes[column + axis] = work.host_slopes[column + axis] = slopes[axis];
    }
  });
}

template <class T, class Group>
DAVIT_ANYWHERE void multiply_lane(const MatrixView& matrix, int panel, int first, int end,
                                  const float* x, int thread, float* partials) {
  // 128 bytes a thread are under way together, which is what fills the memory bus.
  constexpr int kAtOnce = 16 / sizeof(T);
  const T* rows = static_cast<T*>(matrix.values) +
                  std::size_t(panel) * matrix.columns * kPanelRows + thread % kRowLanes * kRowsEach;
  float sums[kRowsEach];
  for (int i = 0; i < kRowsEach; ++i) sums[i] = first == 0 ? 0 : partials[i * kThreads + thread];

  int column = first + (thread / kRowLanes - first % kColumnLanes + kColumnLanes) % kColumnLanes;
  for (; column < end; column += kAtOnce * kColumnLanes) {
    decltype(Group::eight(rows)) values[kAtOnce]{};
    float factors[kAtOnce]{};
    for (int i = 0; i < kAtOnce; ++i) {
      const int at = column + i * kColumnLanes;
      if (at >= end) continue;
      values[i] = Group::eight(rows + std::size_t(at) * kPanelRows);
      factors[i] = Group::shared(x + at);
    }
    // Beyond the end this adds 0 * 0, which changes no bit.
    for (int i = 0; i < kAtOnce; ++i) Group::add(sums, values[i], factors[i]);
  }
  for (int i = 0; i < kRowsEach; ++i) partials[i * kThreads + thread] = sums[i];
}

// Adds the columns from `first` to `end` to the panel's partial sums. Column 0 starts them anew.
template <class Group>
DAVIT_ANYWHERE void multiply(Group& group, const Work& work, const MatrixView& matrix, int panel,
                             int first, int end, const float* x) {
  float* partials = work.partials + std::size_t(panel) * kPartials;
  group.each([&](int thread) {
    if (work.precision == Precision::fp16) {
      multiply_lane<Half, Group>(matrix, panel, first, end, x, thread, partials);
    } else {
      multiply_lane<float, Group>(matrix, panel, first, end, x, thread, partials);
    }
  });
}

// out = before + the panel's scaled sums. The order is fixed and there are no atomics, so the bits
// repeat.
template <class Group>
DAVIT_ANYWHERE void reduce(Group& group, const Work& work, const MatrixView& matrix, int panel,
                           const float* before, float* out) {
  group.each([&](int row) {
    if (row >= kPanelRows) return;
    const float* partials = work.partials + std::size_t(panel) * kPartials +
                            row % kRowsEach * kThreads + row / kRowsEach;
    float sum = 0;
    for (int lane = 0; lane < kColumnLanes; ++lane) sum += partials[lane * kRowLanes];
    const int at = panel * kPanelRows + row;
    out[at] = (before != nullptr ? before[at] : 0) + sum * Group::shared(matrix.scales + at);
  });
}

template <class Group>
DAVIT_ANYWHERE void feed_back(Group& group, const Work& work, int bank, int panel) {
  const MatrixView matrix = bank_of(work, bank).feedback;
  multiply(group, work, matrix, panel, 0, matrix.columns, work.shape);
  reduce(group, work, matrix, panel, nullptr, work.feedback_sums);
}

// After the last block, the panel's sums go to the host.
template <class Group>
DAVIT_ANYWHERE void reconstruct(Group& group, const Work& work, int bank, int panel, Range blocks) {
  const MatrixView matrix = bank_of(work, bank).reconstructor;
  multiply(group, work, matrix, panel, work.edges[blocks.first], work.edges[blocks.end],
           work.slopes);
  if (blocks.end < work.block_count) return;
  reduce(group, work, matrix, panel, work.feedback_sums, work.host_sums);
}

// One ordinary launch, for a GPU on which no kernel may stay.
struct Launch {
  enum Step { shape, feedback, slopes, reconstruction } step;
  int bank;
  int slot;
  Range blocks;
};

template <class Group>
DAVIT_ANYWHERE void run_launch(Group& group, const Work& work, const Launch& launch) {
  switch (launch.step) {
    case Launch::shape:
      return fetch_shape(group, work);
    case Launch::feedback:
      return feed_back(group, work, launch.bank, group.index);
    case Launch::slopes: {
      const Tile tile = work.tiles[work.blocks[launch.blocks.first].tiles.first + group.index];
      return measure(group, work, tile, launch.slot);
    }
    case Launch::reconstruction:
      return reconstruct(group, work, launch.bank, group.index, launch.blocks);
  }
}

}  // namespace davit::rtc::gpu
