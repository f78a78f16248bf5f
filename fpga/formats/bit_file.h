// Xilinx .bit files.
#pragma once

#include <optional>

#include "fpga/formats/packets.h"

namespace davit::fpga {

enum class Family { series7, ultrascale, ultrascale_plus };

// Device and package in one spelling: "xc7a35tcpg236" for 7a35tcpg236 and for xc7a35t-cpg236-1.
std::string plain_part(std::string_view part);
// None for parts before the 7 series.
std::optional<Family> family_of(std::string_view part);
// The top four bits of an IDCODE are the silicon's revision.
inline bool same_device(std::uint32_t a, std::uint32_t b) { return ((a ^ b) << 4) == 0; }

struct BitFile {
  std::string design;
  std::string part;  // As the file spells it.
  std::string built;
  bool partial = false;
  Extent data;  // The header ends with its size, in four bytes.

  // What the packets say. Those of parts before the 7 series are not looked into.
  bool compressed = false;
  bool encrypted = false;
  std::vector<std::uint32_t> idcodes;  // One for each SLR, in the order of configuration.
  int crc_checks = 0;
};

bool is_bit_file(std::string_view first_bytes);
// Fails with `invalid` unless `place` holds whole packets with the right CRCs.
Result<BitFile> read_bit_file(const ImageFile& file, Extent place);

}  // namespace davit::fpga
