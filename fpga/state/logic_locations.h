// Vivado's logic location (.ll) files, revisions 3 and 4.
#pragma once

#include <functional>

#include "fpga/state/design_lists.h"
#include "fpga/state/state_map.h"

namespace davit::fpga {

// Calls `found` with the index in `cells` and the place of each bit that one of them holds. Such a
// file can have a gigabyte, so it is read once and not kept. Every line's numbers are checked.
Result<> locate_cells(const Path& file, Family family, const std::vector<StateCell>& cells,
                      const std::function<Result<>(std::size_t, const BitPlace&)>& found);

}  // namespace davit::fpga
