#pragma once

#include <deque>
#include <span>
#include <utility>
#include <vector>

#include "sim/alveo/registers.h"

namespace davit::sim::alveo {

inline constexpr std::size_t kFlashSize = 128 << 20;
inline constexpr std::uint32_t kShellInFlash = 0x1002000;

// A Micron MT25Q. Its cells are kept inverted, so that an empty file is an erased chip.
class FlashChip {
 public:
  explicit FlashChip(std::span<char> cells) : cells_(cells) {}

  // Takes one byte of a command, and gives one back.
  std::uint8_t exchange(std::uint8_t byte);
  // Ends the command.
  void deselect();

  std::string read(std::size_t address, std::size_t size) const;
  // Whether anything was programmed since the last call.
  bool take_written() { return std::exchange(written_, false); }
  void set_worn_out(bool worn_out) { worn_out_ = worn_out; }

 private:
  std::size_t address() const;

  std::span<char> cells_;
  std::vector<std::uint8_t> command_;
  std::uint8_t top_address_ = 0;
  bool write_enabled_ = false;
  bool written_ = false;
  bool worn_out_ = false;  // It is erased, but takes no data.
};

// An AXI Quad SPI, with one chip behind it.
class FlashController : public Registers {
 public:
  explicit FlashController(FlashChip& chip);
  std::uint32_t read(std::uint32_t offset) override;
  void write(std::uint32_t offset, std::uint32_t value) override;

 private:
  FlashChip& chip_;
  std::vector<std::uint8_t> to_send_;
  std::deque<std::uint8_t> received_;
};

}  // namespace davit::sim::alveo
