#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "common/result.h"
#include "sim/card/layout.h"

namespace davit::sim {

struct SimulatedShell {
  std::string_view name;
  // The driver compares these, not the name. A shell has the one or the other.
  std::uint64_t timestamp = 0;
  std::string_view interface_uuid;
};

inline constexpr SimulatedShell kStartingShell{"davit_sim_base_1", 1700000001};
inline constexpr SimulatedShell kOtherShell{"davit_sim_dsp_1", 1700000002};

struct SimulatedBank {
  std::string name;  // HBM[0] and HOST[0] are of those kinds, and all else is DDR4.
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  bool used = true;
};

struct ImageRecipe {
  std::string design;  // What the card computes. No card loads an unknown one.
  std::string kernel;  // By default, the design's name.
  std::string uuid;    // By default, made from all the rest.
  SimulatedShell shell = kStartingShell;
  std::uint64_t padding = 0;  // Bytes of an extra section, which makes an image large or distinct.
  std::string bitstream;      // A .bit file for sim/fpga to load, in place of the design's name.
  // All that the card has. The kernel's arguments are in the first one that is used.
  std::vector<SimulatedBank> banks{{"bank0", 0, kCardMemorySize}};
};

// An xclbin that XRT and its driver accept.
Result<std::string> build_image(const ImageRecipe& recipe);

// The firmware that a new sandbox or guest has in its catalog.
struct StockFirmware {
  const char* name;
  const char* description;
  bool on_starting_shell;
};
inline constexpr std::array<StockFirmware, 3> kStockFirmware{{
    {"vadd", "adds two vectors", true},
    {"matmul", "multiplies two matrices", true},
    {"fft", "Fourier transform; needs another shell", false},
}};

}  // namespace davit::sim
