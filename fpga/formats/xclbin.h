#pragma once

#include <cstdint>
#include <vector>

#include "common/os/files.h"
#include "fpga/memory_bank.h"
#include "fpga/shell.h"

namespace davit::fpga {

struct Xclbin {
  std::string uuid;
  Platform platform;
  Strings kernels;
  std::vector<MemoryBank> banks;  // Those on the card that the image uses.
  MemoryTopology topology;
  bool for_emulation = false;
  // Without a bitstream, or built for a flat shell. Its load succeeds and leaves the design as it
  // is.
  bool programs_nothing = false;
  bool lacks_bitstream = false;  // Which only an image for a flat shell may.
  std::uint64_t size = 0;
};

// Checks every length, count and index that XRT would follow unchecked, and fails with `invalid`
// if one is wrong. It does not read the bitstream, so it is quick on a large file. The format has
// no checksum: damage inside the bitstream shows only when a card loads it.
Result<Xclbin> read_xclbin(const Path& path);

// An .xsabin or .dsabin, which holds a shell in the same container.
struct ShellPackage {
  Path file;
  std::string name;
  Strings interface_uuids;  // A second stage has its base's, and then its own.
  bool goes_into_flash = false;
  std::string satellite_version;  // Of the controller's image, if it brings one.
};
Result<ShellPackage> read_shell_package(const Path& path);

}  // namespace davit::fpga
