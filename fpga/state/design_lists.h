// Two of the inputs of a state map: the list that davit_state.tcl writes, and that of the windows.
#pragma once

#include "common/text.h"
#include "fpga/formats/image_file.h"
#include "fpga/formats/xclbin.h"

namespace davit::fpga {

struct StateCell {
  enum class Kind { flip_flop, lut_ram, block_ram };
  Kind kind = Kind::flip_flop;
  std::string site;
  // What a .ll file calls it there: a latch such as "AQ2", a LUT's letter, or "B" for block RAM.
  std::string element;
  std::string name;
  std::uint64_t line = 0;
};

struct CellList {
  std::vector<StateCell> cells;
  Strings warnings;  // Of state that cannot be captured.
};

Result<CellList> read_cell_list(const Path& file);
// Sorted. Each window lies within one of `banks`.
Result<std::vector<Extent>> read_windows(const Path& file, const std::vector<MemoryBank>& banks);

}  // namespace davit::fpga
