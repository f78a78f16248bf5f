#pragma once

#include "fpga/state/frames.h"

namespace davit::fpga {

// As a .ll file gives it. The device's profile decides which of the two names of the SLR counts.
struct FramePlace {
  int slr_number = 0;
  int slr_name = 0;
  std::uint32_t address = 0;
  auto operator<=>(const FramePlace&) const = default;
};

struct BitPlace {
  FramePlace frame;
  std::uint32_t bit = 0;
  bool operator==(const BitPlace&) const = default;
};

struct MappedFrame {
  FramePlace place;
  Words state;       // A mask of the bits that are permanent state,
  Words flip_flops;  // and of those among them that are flip-flops.
  bool operator==(const MappedFrame&) const = default;
};

inline constexpr std::size_t kProbeBits = 16;

// Where one image keeps its permanent state.
struct StateMap {
  std::string bitstream;  // The digest of its configuration data.
  std::string part;
  std::vector<MappedFrame> frames;  // Sorted.
  std::vector<Extent> windows;      // Of the card's memory. Sorted.
  // The clock gate's own flip-flops: the one that stops the clock, and its known register.
  BitPlace hold;
  std::vector<BitPlace> probe;
  bool operator==(const StateMap&) const = default;

  Family family() const { return family_of(part).value(); }
  std::uint64_t bit_count() const;
  std::uint64_t window_bytes() const;
  std::string digest() const;
};

// JSON.
std::string state_map_text(const StateMap& map);
// Checks all that can be checked without the image and the device.
Result<StateMap> parse_state_map(std::string_view text);

}  // namespace davit::fpga
