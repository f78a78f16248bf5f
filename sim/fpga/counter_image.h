// What a cluster needs to capture the state of the firmware `counter`.
#pragma once

#include "common/os/files.h"
#include "sim/image_builder.h"

namespace davit::sim {

inline constexpr const char* kCounterDescription = "counts, with state that can be checkpointed";

// With its state map, for the shell and banks of `card`. Vivado's part is left in `inputs`.
Result<> write_counter_image(ImageRecipe card, const Path& inputs, const Path& image);

// With sim-geometry.json beside it.
Result<> write_profile(std::string_view board, const Path& file);

}  // namespace davit::sim
