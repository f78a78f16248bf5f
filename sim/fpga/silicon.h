// Nothing in sim/fpga uses the product's code for packets or frame addresses, so that a mistake
// has to be made twice to go unseen.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace davit::sim {

enum class Generation { seven, ultra, ultra_plus };

struct DieRow {
  unsigned block_type = 0;
  bool bottom = false;
  unsigned row = 0;
  std::vector<unsigned> minors;  // For each column.
};

struct Die {
  std::uint32_t idcode = 0;
  unsigned name = 0;
  std::vector<DieRow> rows;  // In the order of a bitstream.
};

// One type of FPGA.
struct Silicon {
  Generation generation = Generation::ultra_plus;
  std::string part;
  std::vector<Die> dies;  // The master first.

  // Where a real device may differ from what is believed of it.
  bool inverts_flip_flops = generation != Generation::seven;
  bool captures_by_command = generation == Generation::seven;
  unsigned lead_in_words = generation == Generation::seven   ? 0
                           : generation == Generation::ultra ? 10
                                                             : 25;
  bool location_numbers_are_names = false;  // In its .ll files.

  unsigned frame_words() const;
  std::uint32_t frame_address(const DieRow& row, unsigned column, unsigned minor) const;
  // Every frame of a die in the order of a bitstream, with kFiller where there is none.
  static constexpr std::uint32_t kFiller = 0xFFFFFFFF;
  std::vector<std::uint32_t> sequence(const Die& die) const;
};

// A made-up device of two rows, and one die or three.
Silicon small_silicon(Generation generation, unsigned dies);

// The device's CRC after `word` was written to `reg`.
std::uint32_t crc_after(std::uint32_t crc, unsigned reg, std::uint32_t word);

}  // namespace davit::sim
