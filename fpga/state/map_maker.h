#pragma once

#include "common/text.h"
#include "fpga/state/state_map.h"

namespace davit::fpga {

struct MapInputs {
  Path image;  // A .bit, or an xclbin that holds one.
  Path cells;
  Path locations;
  Path windows;  // May be empty.
};

struct MadeMap {
  StateMap map;
  Strings warnings;
};

// Writes a copy of the image to `target`, with its state map inside.
Result<MadeMap> add_state_map(const MapInputs& inputs, const Path& target);

}  // namespace davit::fpga
