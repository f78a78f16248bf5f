#include "sim/alveo/flash.h"

#include <algorithm>
#include <array>

namespace davit::sim::alveo {
namespace {

enum FlashCommand : std::uint8_t {
  kProgram = 0x02,
  kRead = 0x03,
  kReadStatus = 0x05,
  kEnableWrite = 0x06,
  kErase4K = 0x20,
  kProgramQuad = 0x32,
  kErase32K = 0x52,
  kReadQuad = 0x6b,
  kReadFlags = 0x70,
  kReadId = 0x9f,
  kWriteTopAddress = 0xc5,
  kReadTopAddress = 0xc8,
  kErase64K = 0xd8,
};
constexpr std::array<std::uint8_t, 6> kChipId{0x20, 0xbb, 0x21, 0x10, 0x40, 0};
constexpr std::size_t kAddressedSize = 4;  // Of a command with its address.
constexpr std::size_t kPageSize = 256;

constexpr std::uint32_t kSpiControl = 0x60;
constexpr std::uint32_t kSpiStatus = 0x64;
constexpr std::uint32_t kSpiSend = 0x68;
constexpr std::uint32_t kSpiReceive = 0x6c;
constexpr std::uint32_t kSpiSelect = 0x70;
constexpr std::uint32_t kSpiOn = 1 << 1;
constexpr std::uint32_t kSpiClearSend = 1 << 5;
constexpr std::uint32_t kSpiClearReceive = 1 << 6;
constexpr std::uint32_t kSpiHold = 1 << 8;
// The driver measures this by filling the FIFO.
constexpr std::size_t kSpiDepth = 256;

}  // namespace

std::uint8_t FlashChip::exchange(std::uint8_t byte) {
  command_.push_back(byte);
  const std::size_t sent = command_.size();
  if (sent == 1) return 0xff;
  switch (command_[0]) {
    case kReadId:
      return kChipId.at(std::min(sent - 2, kChipId.size() - 1));
    case kReadStatus:
      return write_enabled_ ? 2 : 0;
    case kReadFlags:
      return 0x80;  // Ready.
    case kReadTopAddress:
      return top_address_;
    case kRead:
    case kReadQuad: {
      const std::size_t lead = kAddressedSize + (command_[0] == kReadQuad ? 4 : 0);
      return sent > lead ? read(address() + sent - lead - 1, 1)[0] : 0xff;
    }
    default:
      return 0xff;
  }
}

void FlashChip::deselect() {
  if (command_.empty()) return;
  const std::uint8_t verb = command_[0];
  const std::size_t erased = verb == kErase4K    ? 4
                             : verb == kErase32K ? 32
                             : verb == kErase64K ? 64
                                                 : 0;
  const bool programs = verb == kProgram || verb == kProgramQuad;
  if (verb == kEnableWrite) write_enabled_ = true;
  if (verb == kWriteTopAddress) top_address_ = command_.back();
  if ((erased > 0 || programs) && command_.size() >= kAddressedSize &&
      std::exchange(write_enabled_, false)) {
    const std::size_t start = address();
    if (const std::size_t size = erased << 10; size > 0) {
      std::ranges::fill(cells_.subspan(start / size * size, size), 0);
    }
    for (std::size_t i = 0; !worn_out_ && kAddressedSize + i < command_.size(); ++i) {
      char& cell = cells_[(start / kPageSize * kPageSize) + ((start + i) % kPageSize)];
      cell = static_cast<char>(cell | ~command_[kAddressedSize + i]);
    }
    written_ = written_ || programs;
  }
  command_.clear();
}

std::string FlashChip::read(std::size_t address, std::size_t size) const {
  std::string bytes;
  while (size-- > 0) bytes += static_cast<char>(~cells_[address++ % cells_.size()]);
  return bytes;
}

std::size_t FlashChip::address() const {
  return (top_address_ << 24 | command_[1] << 16 | command_[2] << 8 | command_[3]) % cells_.size();
}

FlashController::FlashController(FlashChip& chip)
    : Registers{{kSpiControl, kSpiHold | 0x80}, {kSpiSelect, 1}}, chip_(chip) {}

std::uint32_t FlashController::read(std::uint32_t offset) {
  if (offset == kSpiStatus) {
    return (received_.empty() ? 1 : 0) | (received_.size() >= kSpiDepth ? 2 : 0) |
           (to_send_.empty() ? 4 : 0) | (to_send_.size() >= kSpiDepth ? 8 : 0);
  }
  if (offset != kSpiReceive || received_.empty()) return at(offset);
  const std::uint8_t byte = received_.front();
  received_.pop_front();
  return byte;
}

void FlashController::write(std::uint32_t offset, std::uint32_t value) {
  if (offset == kSpiSend && to_send_.size() < kSpiDepth) {
    to_send_.push_back(static_cast<std::uint8_t>(value));
  }
  // The driver counts the chips by the bits that stay.
  if (offset == kSpiSelect) at(offset) = value & 1;
  if (offset == kSpiControl) {
    if ((value & kSpiClearSend) != 0) to_send_.clear();
    if ((value & kSpiClearReceive) != 0) received_.clear();
    at(offset) = value & ~(kSpiClearSend | kSpiClearReceive);
  }
  if (at(kSpiSelect) != 0) {
    chip_.deselect();
  } else if ((at(kSpiControl) & (kSpiOn | kSpiHold)) == kSpiOn) {
    for (const std::uint8_t byte : to_send_) received_.push_back(chip_.exchange(byte));
    to_send_.clear();
  }
}

}  // namespace davit::sim::alveo
