#include "fpga/state/frames.h"

#include <algorithm>
#include <bit>

namespace davit::fpga {
namespace {

// The lowest bit of each field of a frame address. The minor address is below the column.
struct AddressFields {
  int column;
  int row;
  int half;
  int type;
};

AddressFields fields_of(Family family) {
  if (family == Family::series7) return {7, 17, 22, 23};
  return family == Family::ultrascale ? AddressFields{7, 17, 23, 23} : AddressFields{8, 18, 24, 24};
}

std::size_t first_check_word(Family family) {
  return family == Family::series7 ? 50 : family == Family::ultrascale ? 60 : 45;
}

// A Hamming code, whose numbering of the bits steps over the powers of two, and a parity bit.
std::uint64_t series7_check_bits(std::size_t bit) {
  const std::size_t word = bit / 32;
  const std::uint64_t number = bit + (word > 37 ? 0x1360 : word > 6 ? 0x1340 : 0x1320);
  return number ^ static_cast<std::uint64_t>(std::popcount(number & 0xFFF) % 2) << 12;
}

// Four interleaved codes of twelve bits, one for each bit of a nibble.
std::uint64_t ultrascale_check_bits(std::size_t bit, std::size_t words) {
  std::uint64_t number = (bit / 4) + (8 * (256 - words));
  if (std::popcount(number) % 2 == 0) number |= 1 << 11;
  std::uint64_t spread = 0;
  for (int i = 0; i < 12; ++i) spread |= (number >> i & 1) << 4 * i;
  return spread << bit % 4;
}

}  // namespace

std::size_t words_per_frame(Family family) {
  return family == Family::series7 ? 101 : family == Family::ultrascale ? 123 : 93;
}

bool is_block_ram_frame(Family family, std::uint32_t address) {
  return address >> fields_of(family).type == 1;
}

bool is_check_bit(Family family, std::size_t bit) {
  const std::size_t first = 32 * first_check_word(family);
  return bit >= first && bit < first + (family == Family::series7 ? 13 : 48);
}

void flip_bit(Family family, Words& frame, std::size_t bit) {
  frame[bit / 32] ^= 1U << bit % 32;
  const std::uint64_t change = family == Family::series7 ? series7_check_bits(bit)
                                                         : ultrascale_check_bits(bit, frame.size());
  frame[first_check_word(family)] ^= static_cast<std::uint32_t>(change);
  frame[first_check_word(family) + 1] ^= static_cast<std::uint32_t>(change >> 32);
}

Result<SlrGeometry> SlrGeometry::make(Family family, std::vector<Row> rows) {
  constexpr std::uint32_t kFillers = 2;
  const AddressFields at = fields_of(family);
  const auto start = [&](const Row& row) {
    return row.type << at.type | row.half << at.half | row.number << at.row;
  };
  std::ranges::sort(rows, {}, start);
  SlrGeometry slr;
  for (const Row& row : rows) {
    const bool repeated = !slr.columns_.empty() && slr.columns_.back().address >= start(row);
    if (repeated || row.number >> (at.half - at.row) != 0 || row.half >> (at.type - at.half) != 0 ||
        row.heights.size() > 1U << (at.row - at.column)) {
      return fail(ErrorKind::invalid, "row {} does not fit this family's addresses", row.number);
    }
    for (std::uint32_t column = 0; column < row.heights.size(); ++column) {
      const std::uint32_t height = row.heights[column];
      if (height == 0 || height > 1U << at.column) {
        return fail(ErrorKind::invalid, "no column of this family has {} frames", height);
      }
      slr.columns_.push_back({start(row) | column << at.column, slr.positions_, height});
      slr.positions_ += height;
    }
    if (!row.heights.empty()) slr.positions_ += kFillers;
  }
  if (slr.columns_.empty()) return fail(ErrorKind::invalid, "an SLR has no frames");
  return slr;
}

std::optional<std::uint32_t> SlrGeometry::position_of(std::uint32_t address) const {
  const auto after = std::ranges::upper_bound(columns_, address, {}, &Column::address);
  if (after == columns_.begin() || address - after[-1].address >= after[-1].height) return {};
  return after[-1].position + (address - after[-1].address);
}

std::optional<std::uint32_t> SlrGeometry::address_at(std::uint32_t position) const {
  const auto after = std::ranges::upper_bound(columns_, position, {}, &Column::position);
  if (after == columns_.begin() || position - after[-1].position >= after[-1].height) return {};
  return after[-1].address + (position - after[-1].position);
}

}  // namespace davit::fpga
