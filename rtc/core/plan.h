// The tables that an engine works from.
#pragma once

#include "rtc/core/arithmetic.h"
#include "rtc/core/model.h"

namespace davit::rtc {

// A run of valid subapertures that lie side by side. It carries all that its centroids need.
struct Tile {
  int sensor;  // Counted within the plan.
  int block;
  int pixel;  // Its corner, in the frame.
  int pitch;  // The frame's width.
  int size;   // 0 for a run of ready slopes.
  int count;
  int column;       // Of its first slope. Each subaperture has two columns, x and y.
  int subaperture;  // Its first, among the fluxes.
  FluxFloor floor;
  std::size_t table;  // Where its rows start in `gain` and `offset`, without gaps.
};

// A band of one sensor's frame. Blocks are always summed in the plan's order, which is the order in
// which cameras that read out together deliver them. So results do not depend on timing.
struct Block {
  int sensor;
  int rows;  // How many of the frame's rows must have arrived.
  Range tiles;
  Range subapertures;
};

struct Calibration {
  // Dark, flat, background, threshold and weight in one: light = max(raw * gain + offset, 0).
  std::vector<float> gain, offset;
  std::vector<float> reference;  // By column.
};

// One rank's share of a model.
struct Plan {
  explicit Plan(const Model& model, Shard rank = {});

  int columns() const { return edges.back(); }
  int block_count() const { return static_cast<int>(blocks.size()); }
  // Copies one sensor's part of an engine's fluxes, which is then by rows. Returns where it ends.
  float* copy_flux(int sensor, std::span<const float> measured, float* out) const;

  Range sensors;
  Range slopes;
  int actuators;
  Range feedback;  // The columns of E that this rank multiplies.
  PixelType pixel_type;

  std::vector<Block> blocks;
  std::vector<int> edges{0};  // Block b has the columns from edges[b] to edges[b + 1].
  std::vector<Tile> tiles;
  int subapertures = 0;
  Calibration calibration;
  std::vector<int> slope_of;  // By column: the slope's number in the model.
};

}  // namespace davit::rtc
