#pragma once

#include <array>

#include "rtc/core/model.h"
#include "rtc/core/slabs.h"

namespace davit::rtc {

// A column of a tile, or of one of its factors. What lies beyond the tile is 0.
struct alignas(64) TileVector : std::array<float, kSlabRows> {};

// Leaves only values that `precision` holds exactly, and returns the scale that restores them.
float round_to(Precision precision, TileVector& values);

// One rank of a tile: scale u v', with u and v rounded.
struct TileRank {
  TileVector u, v;
  float scale;
};

// Takes ranks out of a tile, the strongest first. Each is rounded before it is taken out, so that
// later ones make up for that, and `error` is the true one.
class Deflation {
 public:
  // It changes `columns`.
  Deflation(std::span<TileVector> columns, Precision precision);

  TileRank next();
  // The sum of the squares that are left.
  double error() const;

 private:
  std::span<TileVector> columns_;
  Precision precision_;
  TileVector squares_{};  // By column.
};

}  // namespace davit::rtc
