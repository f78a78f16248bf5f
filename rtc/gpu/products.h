// The GPU's matrix products, for any `Group` as work.h describes it, and its ordinary launches.
#pragma once

#include "rtc/gpu/work.h"

namespace davit::rtc::gpu {

// `unit` counts the slices of all panels.
template <class T, class Group>
DAVIT_ANYWHERE void multiply_lane(const Work& work, const MatrixView& matrix, int unit,
                                  Range columns, const float* x, int thread) {
  // Up to 128 bytes a thread are under way together, which is what fills the memory bus.
  constexpr int kAtOnce = sizeof(T) == 4 ? 4 : sizeof(T) == 2 ? 8 : 12;
  const int panel = unit % work.panels;
  const int step = work.slices * kColumnLanes;
  const int lane = unit / work.panels * kColumnLanes + thread / kRowLanes;
  const T* rows = static_cast<T*>(matrix.values) +
                  std::size_t(panel) * matrix.columns * kPanelRows + thread % kRowLanes * kRowsEach;
  float* partials = work.partials + std::size_t(unit) * kPartials + thread;
  float sums[kRowsEach];
  for (int i = 0; i < kRowsEach; ++i) sums[i] = columns.first == 0 ? 0 : partials[i * kThreads];
  int column = columns.first + (lane - columns.first % step + step) % step;
  for (; column < columns.end; column += kAtOnce * step) {
    decltype(Group::eight(rows)) values[kAtOnce]{};
    float factors[kAtOnce]{};
    float scales[kAtOnce]{};
    for (int i = 0; i < kAtOnce; ++i) {
      const int at = column + i * step;
      if (at >= columns.end) continue;
      values[i] = Group::eight(rows + std::size_t(at) * kPanelRows);
      factors[i] = Group::shared(x + at);
      if constexpr (sizeof(T) == 1) {
        scales[i] = Group::shared(matrix.strip_scales + panel * strips_for(matrix.columns) +
                                  at / kScaleColumns);
      }
    }
    // Beyond the end this adds 0 * 0, which changes no bit.
    for (int i = 0; i < kAtOnce; ++i) {
      Group::add(sums, values[i], sizeof(T) == 1 ? factors[i] * scales[i] : factors[i]);
    }
  }
  for (int i = 0; i < kRowsEach; ++i) partials[i * kThreads] = sums[i];
}

// Adds `columns` to the unit's partial sums. Column 0 starts them anew.
template <class Group>
DAVIT_ANYWHERE void multiply(Group& group, const Work& work, const MatrixView& matrix, int unit,
                             Range columns, const float* x) {
  group.each([&](int thread) {
    if (work.precision == Precision::fp16) {
      multiply_lane<Half, Group>(work, matrix, unit, columns, x, thread);
    } else if (work.precision == Precision::int8) {
      multiply_lane<std::int8_t, Group>(work, matrix, unit, columns, x, thread);
    } else {
      multiply_lane<float, Group>(work, matrix, unit, columns, x, thread);
    }
  });
}

template <class Group, class T>
DAVIT_ANYWHERE T load_record(const T* at) {
  Words words[sizeof(T) / sizeof(Words)];
  for (std::size_t i = 0; i < sizeof(T) / sizeof(Words); ++i)
    words[i] = Group::shared(reinterpret_cast<const Words*>(at) + i);
  T record;
  std::memcpy(&record, words, sizeof record);
  return record;
}

// Adds eight rows, from `row` on, of every `step`-th column of the slab.
template <class T, class Group>
DAVIT_ANYWHERE void add_slab_lane(const CompressedView& matrix, const Slab& slab, int row, int lane,
                                  int step, const float* x, float* sums) {
  constexpr int kAtOnce = sizeof(T) == 4 ? 2 : 6;
  const T* rows = static_cast<T*>(matrix.values) + slab.first_value + row;
  const SlabSource* sources = matrix.sources + slab.first_source;
  const float* input = slab.reads_coefficients != 0 ? matrix.coefficients : x;
  for (int column = lane; column < slab.columns; column += kAtOnce * step) {
    decltype(Group::eight(rows)) values[kAtOnce]{};
    float factors[kAtOnce]{};
    for (int i = 0; i < kAtOnce; ++i) {
      const int at = column + i * step;
      if (at >= slab.columns) continue;
      values[i] = Group::eight(rows + std::size_t(at) * slab.rows);
      factors[i] = Group::shared(input + Group::shared(&sources[at].index)) *
                   Group::shared(&sources[at].scale);
    }
    for (int i = 0; i < kAtOnce; ++i) Group::add(sums, values[i], factors[i]);
  }
}

template <class Group>
DAVIT_ANYWHERE void add_slab(const Work& work, const CompressedView& matrix, const Slab& slab,
                             int row, int lane, int step, const float* x, float* sums) {
  if (work.precision == Precision::fp16) {
    add_slab_lane<Half, Group>(matrix, slab, row, lane, step, x, sums);
  } else if (work.precision == Precision::int8) {
    add_slab_lane<std::int8_t, Group>(matrix, slab, row, lane, step, x, sums);
  } else {
    add_slab_lane<float, Group>(matrix, slab, row, lane, step, x, sums);
  }
}

// The first pass over a compressed matrix: this group's `part` of the stages' coefficients. A
// thread makes eight of them alone, so nothing has to be added up.
template <class Group>
DAVIT_ANYWHERE void project(Group& group, const Work& work, const CompressedView* view,
                            Range stages, const float* x, Shard part) {
  constexpr int kSlabThreads = kSlabRows / kRowsEach;
  group.each([&](int thread) {
    const CompressedView matrix = load_record<Group>(view);
    const int row = thread % kSlabThreads * kRowsEach;
    const int teams = part.count * (kThreads / kSlabThreads);
    const int team = thread / kSlabThreads * part.count + part.index;
    for (int next = stages.first; next < stages.end; ++next) {
      const Stage stage = load_record<Group>(matrix.stages + next);
      for (int index = stage.first + (team - stage.first % teams + teams) % teams;
           index < stage.middle; index += teams) {
        const Slab slab = load_record<Group>(matrix.slabs + index);
        if (row >= slab.rows) continue;
        float sums[kRowsEach]{};
        add_slab<Group>(work, matrix, slab, row, 0, 1, x, sums);
        for (int i = 0; i < kRowsEach; ++i) matrix.coefficients[slab.output + row + i] = sums[i];
      }
    }
  });
}

// The second pass, once all groups have made the first. It is shared out as `multiply` is, and
// stage 0 starts the unit's partial sums anew.
template <class Group>
DAVIT_ANYWHERE void expand(Group& group, const Work& work, const CompressedView* view, int unit,
                           Range stages, const float* x) {
  group.each([&](int thread) {
    const CompressedView matrix = load_record<Group>(view);
    const int row = unit % work.panels * kPanelRows + thread % kRowLanes * kRowsEach;
    const int lane = unit / work.panels * kColumnLanes + thread / kRowLanes;
    float* partials = work.partials + std::size_t(unit) * kPartials + thread;
    float sums[kRowsEach];
    for (int i = 0; i < kRowsEach; ++i) sums[i] = stages.first == 0 ? 0 : partials[i * kThreads];
    for (int next = stages.first; next < stages.end; ++next) {
      const Stage stage = load_record<Group>(matrix.stages + next);
      const int pair = stage.middle + row / kSlabRows * 2;
      for (int index = pair; index < pair + 2 && index < stage.end; ++index) {
        add_slab<Group>(work, matrix, load_record<Group>(matrix.slabs + index), row % kSlabRows,
                        lane, work.slices * kColumnLanes, x, sums);
      }
    }
    for (int i = 0; i < kRowsEach; ++i) partials[i * kThreads] = sums[i];
  });
}

// out = before + the unit's scaled sums. The order is fixed and there are no atomics, so the bits
// repeat.
template <class Group>
DAVIT_ANYWHERE void reduce(Group& group, const Work& work, const float* scales, int unit,
                           const float* before, float* out) {
  group.each([&](int row) {
    if (row >= kPanelRows) return;
    const float* partials = work.partials + std::size_t(unit) * kPartials +
                            row % kRowsEach * kThreads + row / kRowsEach;
    float sum = 0;
    for (int lane = 0; lane < kColumnLanes; ++lane) sum += partials[lane * kRowLanes];
    const float scale = Group::shared(scales + unit % work.panels * kPanelRows + row);
    const int at = unit * kPanelRows + row;
    out[at] = (before != nullptr ? before[at] : 0) + sum * scale;
  });
}

// What the host says of a frame.
struct FrameOrder {
  int slot = 0;
  int bank = 0;
  bool feeds_back = false;  // Not in an integrator.
  bool compressed = false;
};

template <class Group>
DAVIT_ANYWHERE void feed_back(Group& group, const Work& work, FrameOrder order, int unit) {
  const Bank bank = bank_of(work, order.bank);
  const float* scales = bank.feedback.scales;
  if (order.compressed) {
    expand(group, work, bank.compressed_feedback, unit, {0, 1}, work.shape);
    scales = load_record<Group>(bank.compressed_feedback).scales;
  } else {
    multiply(group, work, bank.feedback, unit, {0, bank.feedback.columns}, work.shape);
  }
  reduce(group, work, scales, unit, nullptr, work.feedback_sums);
}

// After the last block, the unit's sums go to the host, which adds the slices.
template <class Group>
DAVIT_ANYWHERE void reconstruct(Group& group, const Work& work, FrameOrder order, int unit,
                                Range blocks) {
  const Bank bank = bank_of(work, order.bank);
  if (order.compressed) {
    expand(group, work, bank.compressed_reconstructor, unit, blocks, work.slopes);
  } else {
    multiply(group, work, bank.reconstructor, unit,
             {work.edges[blocks.first], work.edges[blocks.end]}, work.slopes);
  }
  if (blocks.end < work.block_count) return;
  const float* scales = order.compressed ? load_record<Group>(bank.compressed_reconstructor).scales
                                         : bank.reconstructor.scales;
  reduce(group, work, scales, unit, order.feeds_back ? work.feedback_sums : nullptr,
         work.host_sums);
}

// What `feed_back` needs first if it is compressed, and with some `blocks`, what `reconstruct`
// does.
template <class Group>
DAVIT_ANYWHERE void project(Group& group, const Work& work, FrameOrder order, Range blocks,
                            Shard part) {
  const Bank bank = bank_of(work, order.bank);
  const bool feeds_back = blocks.end == 0;
  project(group, work, feeds_back ? bank.compressed_feedback : bank.compressed_reconstructor,
          feeds_back ? Range{0, 1} : blocks, feeds_back ? work.shape : work.slopes, part);
}

// One ordinary launch, for a GPU on which no kernel may stay.
struct Launch {
  enum Step { shape, projection, feedback, slopes, reconstruction } step;
  FrameOrder order;
  Range blocks;
};

// A reconstruction has a group for each unit, and one more that reports.
template <class Group>
DAVIT_ANYWHERE void run_launch(Group& group, const Work& work, const Launch& launch) {
  switch (launch.step) {
    case Launch::shape:
      return fetch_shape(group, work);
    case Launch::projection:
      return project(group, work, launch.order, launch.blocks, {group.index, group.count});
    case Launch::feedback:
      return feed_back(group, work, launch.order, group.index);
    case Launch::slopes: {
      const Tile tile = work.tiles[work.blocks[launch.blocks.first].tiles.first + group.index];
      return measure(group, work, bank_of(work, launch.order.bank), tile, launch.order.slot);
    }
    case Launch::reconstruction:
      if (group.index == group.count - 1) return report(group, work, launch.blocks);
      return reconstruct(group, work, launch.order, group.index, launch.blocks);
  }
}

}  // namespace davit::rtc::gpu
