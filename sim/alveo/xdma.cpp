#include "sim/alveo/xdma.h"

#include <utility>

namespace davit::sim::alveo {
namespace {

// An offset is a block, a channel and a register: 0xBCRR.
constexpr std::uint32_t kChannels = 2;
constexpr std::uint32_t kFromCard = 0x1000;
constexpr std::uint32_t kInterruptBlock = 0x2000;
constexpr std::uint32_t kLastBlock = 6;

// From the start of a channel.
constexpr std::uint32_t kDmaControl = 0x04;
constexpr std::uint32_t kDmaStatus = 0x40;
constexpr std::uint32_t kDmaStatusAndClear = 0x44;
constexpr std::uint32_t kDmaDone = 0x48;
constexpr std::uint32_t kDmaAlignment = 0x4c;
constexpr std::uint32_t kDmaInterruptMask = 0x90;
constexpr std::uint32_t kFirstDescriptor = 0x4080;
constexpr std::uint32_t kFirstAdjacent = 0x4088;

constexpr std::uint32_t kUserInterruptsOn = kInterruptBlock + 0x04;
constexpr std::uint32_t kChannelInterruptsOn = kInterruptBlock + 0x10;
constexpr std::uint32_t kUserVectors = kInterruptBlock + 0x80;
constexpr std::uint32_t kChannelVectors = kInterruptBlock + 0xa0;

struct Descriptor {
  std::uint32_t control;
  std::uint32_t size;
  std::uint64_t source;
  std::uint64_t destination;
  std::uint64_t next;
};
constexpr std::uint32_t kDescriptorMagic = 0xad4b;
constexpr std::uint32_t kIsLast = 1;
constexpr std::uint32_t kBadDescriptor = 1 << 4;

bool in_channel(std::uint32_t offset, std::uint32_t reg) {
  return offset < kInterruptBlock && offset % 0x100 == reg;
}

// Each of these is followed by a register that sets its bits, and by one that clears them.
bool has_set_and_clear(std::uint32_t offset) {
  return in_channel(offset, kDmaControl) || in_channel(offset, kDmaInterruptMask) ||
         offset == kUserInterruptsOn || offset == kChannelInterruptsOn;
}

}  // namespace

std::uint32_t Xdma::read(std::uint32_t offset) {
  if (offset % 0x100 == 0) {
    const std::uint32_t block = offset >> 12;
    const std::uint32_t channel = offset >> 8 & 0xf;
    return block <= kLastBlock && channel < kChannels ? 0x1fc00006 | block << 16 | channel << 8 : 0;
  }
  if (in_channel(offset, kDmaAlignment)) return 0x010140;
  if (!in_channel(offset, kDmaStatusAndClear)) return at(offset);
  const std::uint32_t status = std::exchange(at(offset - 4), 0);
  update_interrupts();
  return status;
}

void Xdma::write(std::uint32_t offset, std::uint32_t value) {
  if (has_set_and_clear(offset - 4)) {
    offset -= 4;
    value |= at(offset);
  } else if (has_set_and_clear(offset - 8)) {
    offset -= 8;
    value = at(offset) & ~value;
  } else if (in_channel(offset, kDmaStatus)) {
    value = at(offset) & ~value;
  }
  const std::uint32_t risen = value & ~std::exchange(at(offset), value);
  if (in_channel(offset, kDmaControl) && (risen & 1) != 0) transfer(offset - kDmaControl);
  update_interrupts();
}

void Xdma::interrupt_for(unsigned line) {
  if ((at(kUserInterruptsOn) >> line) % 2 == 0) return;
  host_.interrupt((at(kUserVectors + (line / 4 * 4)) >> line % 4 * 8) % kInterruptVectors);
}

void Xdma::transfer(std::uint32_t channel) {
  at(channel + kDmaStatus) = at(channel + kDmaDone) = 0;
  update_interrupts();
  const bool to_card = channel < kFromCard;
  std::uint64_t next = pair_at(channel + kFirstDescriptor);
  std::uint32_t adjacent = at(channel + kFirstAdjacent) % 64;
  std::uint32_t status = 0;
  for (Descriptor step{}; (step.control & kIsLast) == 0; ++at(channel + kDmaDone)) {
    const std::span<char> stored = host_.memory(next, sizeof step);
    if (!stored.empty()) std::memcpy(&step, stored.data(), sizeof step);
    if (stored.empty() || step.control >> 16 != kDescriptorMagic) {
      status |= kBadDescriptor;
      break;
    }
    const auto host = host_.memory(to_card ? step.source : step.destination, step.size);
    const auto card = card_.memory(to_card ? step.destination : step.source, step.size);
    // What the image does not reach swallows a write, and reads as all ones.
    if (card.empty() && !to_card) std::ranges::fill(host, '\xff');
    if (!card.empty() && !host.empty()) {
      std::ranges::copy(to_card ? host : card, (to_card ? card : host).begin());
    }
    status |= step.control % 4 << 1;
    // Only the last of a run of adjacent descriptors has a valid `next`.
    next = adjacent > 0 ? next + sizeof step : step.next;
    adjacent = adjacent > 0 ? adjacent - 1 : (step.control >> 8) % 64;
  }
  at(channel + kDmaStatus) = status & at(channel + kDmaControl);
}

void Xdma::update_interrupts() {
  for (std::uint32_t i = 0; i < raised_.size(); ++i) {
    const std::uint32_t channel = (i / kChannels * kFromCard) + (i % kChannels * 0x100);
    const bool raised = (at(channel + kDmaStatus) & at(channel + kDmaInterruptMask)) != 0 &&
                        (at(kChannelInterruptsOn) >> i) % 2 == 1;
    if (raised && !raised_[i]) host_.interrupt((at(kChannelVectors) >> 8 * i) % kInterruptVectors);
    raised_[i] = raised;
  }
}

}  // namespace davit::sim::alveo
