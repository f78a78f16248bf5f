// An image reaches only the banks that it uses, so wiping a card can take several.
#pragma once

#include <span>

#include "fpga/card.h"

namespace davit::fpga {

// An image that an administrator has provided. A user's own could drop the writes of a wipe.
struct WipeImage {
  Image image;
  MemoryTopology topology;
};

struct WipePlan {
  std::vector<Image> images;  // To load and wipe with, one after the other.
  Strings unreached;          // The banks that none of them reaches.
  MemoryTopology reached;
};

// For a card that runs all of `known` and has a pool of `host_memory` bytes. Its banks are all that
// any of the images lists. If `last` is one of them it is taken as loaded and wiped afterwards.
WipePlan plan_wipe(std::span<const WipeImage> known, std::uint64_t host_memory,
                   const Image* last = nullptr);

// The banks that an earlier wipe has missed, wholly or in part.
Strings banks_missed(std::span<const WipeImage> known, std::uint64_t host_memory,
                     const MemoryTopology& reached);

}  // namespace davit::fpga
