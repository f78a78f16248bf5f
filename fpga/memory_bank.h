#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace davit::fpga {

struct MemoryBank {
  enum class Kind {
    card,     // DDR or HBM, which keeps its content through a load.
    on_chip,  // Part of the image, so a load clears it.
    host,     // The card's window onto its pool of host memory.
  };
  std::string name;
  std::uint64_t address = 0;
  std::uint64_t size = 0;  // Older tools give 0 for a bank that the image does not use.
  Kind kind = Kind::card;
  bool used = true;
  unsigned index = 0;  // By which XRT knows it.
  bool operator==(const MemoryBank&) const = default;
};

// Every bank of a platform, as one image lists them. The image reaches only those that it uses.
using MemoryTopology = std::vector<MemoryBank>;

}  // namespace davit::fpga
