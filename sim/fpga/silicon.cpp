#include "sim/fpga/silicon.h"

#include <array>

namespace davit::sim {

unsigned Silicon::frame_words() const {
  constexpr std::array<unsigned, 3> kWords{101, 123, 93};
  return kWords.at(static_cast<std::size_t>(generation));
}

std::uint32_t Silicon::frame_address(const DieRow& row, unsigned column, unsigned minor) const {
  if (generation == Generation::ultra_plus) {
    return (row.block_type * 0x1000000) + (row.row * 0x40000) + (column * 0x100) + minor;
  }
  return (row.block_type * 0x800000) + (row.bottom ? 0x400000 : 0) + (row.row * 0x20000) +
         (column * 0x80) + minor;
}

std::vector<std::uint32_t> Silicon::sequence(const Die& die) const {
  std::vector<std::uint32_t> addresses;
  for (const DieRow& row : die.rows) {
    for (unsigned column = 0; column < row.minors.size(); ++column) {
      for (unsigned minor = 0; minor < row.minors[column]; ++minor) {
        addresses.push_back(frame_address(row, column, minor));
      }
    }
    addresses.insert(addresses.end(), 2, kFiller);
  }
  return addresses;
}

Silicon small_silicon(Generation generation, unsigned dies) {
  constexpr std::array<const char*, 3> kParts{"7sim1pkg0", "xcku001-sim0-1", "xcvu1p-sim0-1"};
  Silicon silicon{generation, kParts.at(static_cast<std::size_t>(generation))};
  const bool halves = generation == Generation::seven;
  for (unsigned die = 0; die < dies; ++die) {
    // As on an Alveo U200, the master is in the middle.
    const unsigned name = dies > 1 && die < 2 ? 1 - die : die;
    silicon.dies.push_back({0x0FF00093 + (die << 12),
                            name,
                            {{0, false, 0, {4, 16, 6}},
                             {0, halves, halves ? 0U : 1U, {4, 16, 6}},
                             {1, false, 0, {32}},
                             {1, halves, halves ? 0U : 1U, {32}}}});
  }
  return silicon;
}

std::uint32_t crc_after(std::uint32_t crc, unsigned reg, std::uint32_t word) {
  static constexpr auto kNibbles = [] {
    std::array<std::uint32_t, 16> table{};
    for (std::uint32_t i = 0; i < 16; ++i) {
      table[i] = i;
      for (int bit = 0; bit < 4; ++bit) table[i] = (table[i] / 2) ^ (table[i] % 2 * 0x82F63B78);
    }
    return table;
  }();
  std::uint64_t bits = (std::uint64_t{reg} << 32) + word;
  for (int nibble = 0; nibble < 9; ++nibble, bits /= 16)
    crc = (crc / 16) ^ kNibbles[(crc ^ bits) % 16];
  return (crc / 2) ^ (static_cast<std::uint32_t>((crc ^ bits) % 2) * 0x82F63B78);
}

}  // namespace davit::sim
