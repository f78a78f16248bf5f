#pragma once

#include <cstdint>
#include <vector>

#include "common/files.h"
#include "fpga/shell.h"

namespace davit::fpga {

struct MemoryBank {
  std::string name;
  std::uint64_t address = 0;
  std::uint64_t size = 0;
};

struct Xclbin {
  std::string uuid;
  Platform platform;
  Strings kernels;
  std::vector<MemoryBank> banks;  // Those on the card that the image uses.
  std::uint64_t size = 0;
};

// Checks every length, count and index that XRT would follow unchecked, and fails with `invalid`
// if one is wrong. It does not read the bitstream, so it is quick on a large file. The format has
// no checksum: damage inside the bitstream shows only when a card loads it.
Result<Xclbin> read_xclbin(const Path& path);

}  // namespace davit::fpga
