// The GPU's data and its work on pixels, written for any `Group`: a thread block, or one CPU thread
// that plays all of a block's threads in turn. A Group has:
//   index, count         its number among the groups, and how many there are
//   scratch              its shared memory
//   each(f)              f(thread) on every thread, then a barrier
//   one(f)               f() on one thread, between two barriers; gives all threads its result
//   fresh(pointer)       a load of host memory, past every cache
//   shared(pointer)      a load of what another group or an upload wrote
//   eight(pointer)       a load of eight matrix values, as they are stored
//   add(sums, eight, x)  sums += eight * x
//   read, write, count_up  flags, with acquire and release; `_host` for those that reach the host
//   pause()
//
// Nothing here is `const __restrict__`: all of it changes under the resident kernel, and nvcc
// would keep a stale copy.
#pragma once

#include <cstring>

#include "rtc/core/arithmetic.h"
#include "rtc/core/plan.h"
#include "rtc/core/slabs.h"

namespace davit::rtc::gpu {

inline constexpr int kThreads = kTileWidth;
// A group multiplies one slice of a panel: every `slices`-th run of kColumnLanes columns. A thread
// takes eight rows of one column in each run. A warp so reads one stretch of memory, and a column
// has the same thread however the blocks are batched.
inline constexpr int kRowsEach = 8;
inline constexpr int kRowLanes = kPanelRows / kRowsEach;
inline constexpr int kColumnLanes = kThreads / kRowLanes;
inline constexpr int kPartials = kThreads * kRowsEach;

using Flag = std::uint64_t;

// The most that one thread can load at once.
struct alignas(16) Words {
  std::uint32_t bits[4];
};
// So many rows of a tile cross the bus together. A row may start and end inside some `Words`.
inline constexpr int kStagedRows = 16;
inline constexpr int kStagedWords = kTileWidth * sizeof(float) / sizeof(Words) + 1;

struct Scratch {
  Words pixels[kStagedRows][kStagedWords];
  ColumnSums sums;
  Flag result;
};

struct MatrixView {
  void* values;
  float *scales, *strip_scales;
  int columns;
};

// The places of a compressed matrix's arrays change with each load, so this lies in the GPU's
// memory.
struct alignas(16) CompressedView {
  Stage* stages;
  Slab* slabs;
  SlabSource* sources;
  float* scales;
  void* values;
  float* coefficients;
};

// The dense and the compressed views are of the same memory.
struct Bank {
  MatrixView reconstructor, feedback;
  CompressedView *compressed_reconstructor, *compressed_feedback;
  float *gain, *offset, *reference;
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
  alignas(128) Flag groups_done;
};

// A kernel's argument. Pointers are the GPU's.
struct Work {
  Precision precision;
  PixelType pixel_type;
  int panels, slices, tile_count, block_count;
  Bank banks[2];
  Tile* tiles;
  Block* blocks;
  int* edges;
  RingView* rings;

  float *shape, *slopes, *flux;
  float* partials;       // [slice][panel][row of the thread][thread]
  float* feedback_sums;  // [slice][row], as `host_sums` is.
  Flags* flags;
  Flag* tiles_done;  // For each block, over all frames.
  Flag* projected;   // For each matrix group, how far it has made its coefficients.

  Mailbox* mailbox;
  float *host_shape, *host_slopes, *host_flux, *host_sums;
};

DAVIT_ANYWHERE int units_of(const Work& work) { return work.panels * work.slices; }

// A parameter cannot be indexed at run time without a copy to slow local memory.
DAVIT_ANYWHERE Bank bank_of(const Work& work, int bank) {
  return bank == 0 ? work.banks[0] : work.banks[1];
}

// A trip to memory is slow, and one across the bus slower, so many are under way together.
template <class Group, class Load>
DAVIT_ANYWHERE void copy_floats(Group& group, Range range, float* to, const Load& load) {
  constexpr int kAtOnce = 16;
  group.each([&](int thread) {
    for (int first = range.first + thread; first < range.end; first += kAtOnce * kThreads) {
      float values[kAtOnce];
      for (int i = 0; i < kAtOnce; ++i) {
        values[i] = first + i * kThreads < range.end ? load(first + i * kThreads) : 0;
      }
      for (int i = 0; i < kAtOnce; ++i) {
        if (first + i * kThreads < range.end) to[first + i * kThreads] = values[i];
      }
    }
  });
}

template <class Group>
DAVIT_ANYWHERE void fetch_shape(Group& group, const Work& work) {
  copy_floats(group, {0, work.banks[0].feedback.columns}, work.shape,
              [&](int at) { return Group::fresh(work.host_shape + at); });
}

// Gives the host the slopes and fluxes of `blocks`.
template <class Group>
DAVIT_ANYWHERE void report(Group& group, const Work& work, Range blocks) {
  copy_floats(group, {work.edges[blocks.first], work.edges[blocks.end]}, work.host_slopes,
              [&](int at) { return Group::shared(work.slopes + at); });
  const Range subapertures{work.blocks[blocks.first].subapertures.first,
                           work.blocks[blocks.end - 1].subapertures.end};
  copy_floats(group, subapertures, work.host_flux,
              [&](int at) { return Group::shared(work.flux + at); });
}

// This is the upload: pixels cross the bus straight from the ring into shared memory, and only
// those of valid subapertures. A slot starts and ends on a page, so whole `Words` stay inside it.
template <class Pixel, class Group>
DAVIT_ANYWHERE void stage_rows(Group& group, const Tile& tile, const std::byte* frame, int top) {
  constexpr int kPixelsEach = sizeof(Words) / sizeof(Pixel);
  constexpr int kInRow = kTileWidth / kPixelsEach + 1;
  constexpr int kAtOnce = (kStagedRows * kInRow + kThreads - 1) / kThreads;
  group.each([&](int thread) {
    Words loaded[kAtOnce]{};
    for (int i = 0; i < kAtOnce; ++i) {
      const int row = (i * kThreads + thread) / kInRow;
      const int start = tile.pixel + (top + row) * tile.pitch;
      const int at = start / kPixelsEach + (i * kThreads + thread) % kInRow;
      if (row < kStagedRows && top + row < tile.size &&
          at * kPixelsEach < start + tile.size * tile.count) {
        loaded[i] = Group::fresh(reinterpret_cast<const Words*>(frame) + at);
      }
    }
    for (int i = 0; i < kAtOnce; ++i) {
      const int at = i * kThreads + thread;
      if (at < kStagedRows * kInRow) group.scratch->pixels[at / kInRow][at % kInRow] = loaded[i];
    }
  });
}

template <class Pixel>
DAVIT_ANYWHERE float staged_pixel(const Words* row, int at) {
  Pixel pixel{};
  std::memcpy(&pixel,
              __builtin_assume_aligned(reinterpret_cast<const std::byte*>(row) + at * sizeof pixel,
                                       sizeof pixel),
              sizeof pixel);
  return static_cast<float>(pixel);
}

// Adds the staged rows to the column's sums.
template <class Pixel, class Group>
DAVIT_ANYWHERE void sum_column(Scratch& scratch, const Bank& bank, const Tile& tile, int top,
                               int x) {
  constexpr int kPixelsEach = sizeof(Words) / sizeof(Pixel);
  // All are loaded before the first is used, and with no branch between them.
  float gain[kStagedRows];
  float offset[kStagedRows];
  for (int i = 0; i < kStagedRows; ++i) {
    const int row = top + i < tile.size ? top + i : top;
    const std::size_t at = tile.table + row * tile.size * tile.count + x;
    gain[i] = Group::shared(bank.gain + at);
    offset[i] = Group::shared(bank.offset + at);
  }
  float flux = top == 0 ? 0 : scratch.sums.flux[x];
  float moment = top == 0 ? 0 : scratch.sums.moment[x];
  float deficit = top == 0 ? 0 : scratch.sums.deficit[x];
  for (int i = 0; i < kStagedRows; ++i) {
    const int skew = (tile.pixel + (top + i) * tile.pitch) % kPixelsEach;
    const float value = staged_pixel<Pixel>(scratch.pixels[i], skew + x) * gain[i] + offset[i];
    const float y = static_cast<float>(top + i) + 0.5F * static_cast<float>(1 - tile.size);
    add_pixel(top + i < tile.size ? value : 0, y, flux, moment, deficit);
  }
  scratch.sums.flux[x] = flux;
  scratch.sums.moment[x] = moment;
  scratch.sums.deficit[x] = deficit;
}

template <class Pixel, class Group>
DAVIT_ANYWHERE void sum_columns(Group& group, const Bank& bank, const Tile& tile,
                                const std::byte* frame) {
  for (int top = 0; top < tile.size; top += kStagedRows) {
    stage_rows<Pixel>(group, tile, frame, top);
    group.each([&](int x) {
      if (x < tile.size * tile.count) sum_column<Pixel, Group>(*group.scratch, bank, tile, top, x);
    });
  }
}

template <class Group>
DAVIT_ANYWHERE void measure(Group& group, const Work& work, const Bank& bank, const Tile& tile,
                            int slot) {
  const RingView ring = work.rings[tile.sensor];
  const std::byte* frame = ring.first + slot * ring.stride;
  if (work.pixel_type == PixelType::uint16) {
    sum_columns<std::uint16_t>(group, bank, tile, frame);
  } else {
    sum_columns<float>(group, bank, tile, frame);
  }
  group.each([&](int i) {
    if (i >= tile.count) return;
    if (tile.size == 0) {
      const float ready = Group::fresh(reinterpret_cast<const float*>(frame) + tile.pixel + i);
      work.slopes[tile.column + i] = ready - Group::shared(bank.reference + tile.column + i);
      return;
    }
    const int column = tile.column + 2 * i;
    const float reference[] = {Group::shared(bank.reference + column),
                               Group::shared(bank.reference + column + 1)};
    work.flux[tile.subaperture + i] = centroid(group.scratch->sums, i * tile.size, tile.size,
                                               tile.floor, reference, work.slopes + column);
  });
}

}  // namespace davit::rtc::gpu
