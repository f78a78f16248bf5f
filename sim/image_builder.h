#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/result.h"

namespace davit::sim {

struct SimulatedShell {
  std::string_view name;
  std::uint64_t timestamp;  // What the driver compares, rather than the name.
};

inline constexpr SimulatedShell kStartingShell{"davit_sim_base_1", 1700000001};
inline constexpr SimulatedShell kOtherShell{"davit_sim_dsp_1", 1700000002};

struct ImageRecipe {
  std::string design;  // What the card computes. No card loads an unknown one.
  std::string kernel;  // By default, the design's name.
  std::string uuid;    // By default, made from all the rest.
  SimulatedShell shell = kStartingShell;
  std::uint64_t padding = 0;  // Bytes of an extra section, which makes an image large or distinct.
  std::string bitstream;      // A .bit file for sim/fpga to load, in place of the design's name.
};

// An xclbin that real XRT accepts.
Result<std::string> build_image(const ImageRecipe& recipe);

}  // namespace davit::sim
