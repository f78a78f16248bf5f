#pragma once

#include <string>

#include "common/text.h"

namespace davit::fpga {

// What an image was built for.
struct Platform {
  std::string name;
  std::string interface_uuid;  // Empty for older, flat shells.
  bool operator==(const Platform&) const = default;
};

// The base image that is flashed on a card.
struct Shell {
  std::string name;
  Strings interface_uuids;
  bool operator==(const Shell&) const = default;

  // "u250" for xilinx_u250_gen3x16_xdma_shell_4_1. It is the card's GRES type.
  std::string board() const;
  // A partitioned shell's name differs from that of its platform, so the interface decides where
  // both sides have one.
  bool runs(const Platform& platform) const;
};

}  // namespace davit::fpga
