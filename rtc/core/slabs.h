// The tables of a compressed matrix.
//
// Its rows and columns are put in groups of neighbours, and each tile where two groups cross is
// nothing, U V of low rank, or dense. The engines never see a tile. They multiply slabs, in two
// passes:
//
//   coefficients = V x                       V of all tiles of a column group, stacked
//   sums += U coefficients + dense x         U, or the dense tiles, of a row group, side by side
#pragma once

#include "rtc/core/arithmetic.h"

namespace davit::rtc {

// The most rows in a slab, and the most rows or columns in a group.
inline constexpr int kSlabRows = 128;

DAVIT_ANYWHERE constexpr int row_groups_for(int rows) { return (rows + kSlabRows - 1) / kSlabRows; }

// What one column of a slab is multiplied by: input[index] * scale.
struct SlabSource {
  std::int32_t index;
  float scale;
};

// Stored column after column.
struct alignas(16) Slab {
  std::int64_t first_value;
  std::int64_t first_source;
  std::int32_t columns;
  std::int32_t rows;    // A multiple of kPanelRows.
  std::int32_t output;  // Its first coefficient, or row of the sums.
  std::int32_t reads_coefficients;
};

// The slabs whose last input comes with one block of pixels. Those from `first` to `middle` make
// coefficients. Unless the stage is empty, two follow for each row group: U, and the dense tiles.
struct alignas(16) Stage {
  std::int32_t first;
  std::int32_t middle;
  std::int32_t end;
  std::int32_t unused;
};

// The lengths of the tables. All are 0 for a matrix that is not compressed.
struct SlabCounts {
  std::int64_t stages = 0;
  std::int64_t slabs = 0;
  std::int64_t sources = 0;
  std::int64_t values = 0;
  std::int64_t coefficients = 0;
};

// A tile's rank is under its width, and a column group's stack is padded to whole panels.
constexpr std::int64_t most_coefficients(int rows, int columns) {
  return std::int64_t{row_groups_for(rows) + kPanelRows} * columns;
}

}  // namespace davit::rtc
