// Configuration frames: their size, their addresses and their check words.
#pragma once

#include <optional>

#include "fpga/formats/bit_file.h"

namespace davit::fpga {

std::size_t words_per_frame(Family family);

// Whether the frame at `address` holds the content of block RAMs.
bool is_block_ram_frame(Family family, std::uint32_t address);

// Whether bit number `bit` of a frame belongs to its error-correcting code.
bool is_check_bit(Family family, std::size_t bit);
// Inverts one bit, and with it the check bits that depend on it.
void flip_bit(Family family, Words& frame, std::size_t bit);

inline bool bit_of(const Words& frame, std::size_t bit) {
  return (frame[bit / 32] >> bit % 32 & 1) != 0;
}

// Which frames one SLR has. A frame's position counts the frames before it in a full bitstream,
// with the two fillers that end each row.
class SlrGeometry {
 public:
  struct Row {
    std::uint32_t type = 0;  // 0 for logic, 1 for the content of block RAMs.
    std::uint32_t half = 0;  // 1 for the bottom of a 7-series device.
    std::uint32_t number = 0;
    std::vector<std::uint32_t> heights;  // The frames in each column.
  };
  static Result<SlrGeometry> make(Family family, std::vector<Row> rows);

  std::optional<std::uint32_t> position_of(std::uint32_t address) const;
  // None for a filler, and past the end.
  std::optional<std::uint32_t> address_at(std::uint32_t position) const;
  std::uint32_t positions() const { return positions_; }

 private:
  struct Column {
    std::uint32_t address = 0;
    std::uint32_t position = 0;
    std::uint32_t height = 0;
  };
  std::vector<Column> columns_;
  std::uint32_t positions_ = 0;
};

}  // namespace davit::fpga
