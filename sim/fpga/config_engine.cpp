#include "sim/fpga/config_engine.h"

#include <algorithm>
#include <utility>

namespace davit::sim {
namespace {

enum : unsigned { kCrc, kFar, kFdri, kFdro, kCmd, kCtl0, kMask, kStat };
enum : unsigned { kMfwr = 10, kIdcode = 12, kCtl1 = 24, kNextDie = 30 };
enum : unsigned { kWcfg = 1, kMfw = 2, kRcfg = 4, kStart = 5, kRcrc = 7 };
enum : unsigned { kGrestore = 10, kGcapture = 12, kDesync = 13 };

constexpr std::uint32_t kJunk = 0xDEADBEEF;

}  // namespace

ConfigEngine::ConfigEngine(const Silicon& silicon, const Die& die, Wiring wiring)
    : silicon_(silicon),
      idcode_(die.idcode),
      wiring_(std::move(wiring)),
      words_(silicon.frame_words()),
      sequence_(silicon.sequence(die)),
      memory_(sequence_.size() * words_) {
  for (std::size_t slot = 0; slot < sequence_.size(); ++slot) slots_[sequence_[slot]] = slot;
  slots_.erase(Silicon::kFiller);
}

std::span<std::uint32_t> ConfigEngine::frame(std::uint32_t address) {
  return std::span(memory_).subspan(slots_.at(address) * words_, words_);
}

void ConfigEngine::abort() {
  synced_ = false;
  to_write_ = to_read_ = 0;
}

void ConfigEngine::erase() {
  abort();
  std::ranges::fill(memory_, 0);
  registers_ = {};
  crc_ = 0;
  done_ = crc_error_ = id_error_ = false;
}

void ConfigEngine::put(std::uint32_t word) {
  if (!synced_) {
    synced_ = word == 0xAA995566;
  } else if (to_write_ == 0) {
    decode(word);
  } else {
    --to_write_;
    write(word);
  }
}

void ConfigEngine::decode(std::uint32_t header) {
  const std::uint32_t type = header / 0x20000000;
  const std::uint32_t operation = header / 0x08000000 % 4;
  if ((type != 1 && type != 2) || operation == 0) return;
  if (type == 1) register_ = header / 0x2000 % 32;
  (operation == 1 ? to_read_ : to_write_) = header % (type == 1 ? 0x800 : 0x08000000);
  words_read_ = 0;
  const bool capturing = !silicon_.captures_by_command && (registers_[kCtl1] & 0x800000) != 0;
  if (register_ == kFdro && capturing) wiring_.capture();
}

void ConfigEngine::write(std::uint32_t word) {
  if (register_ == kCrc) {
    crc_error_ |= word != std::exchange(crc_, 0);
    done_ &= !crc_error_;
    return;
  }
  crc_ = crc_after(crc_, register_, word);
  std::uint32_t& value = registers_[register_];
  const bool masked = register_ == kCtl0 || register_ == kCtl1;
  value = masked ? (value & ~registers_[kMask]) | (word & registers_[kMask]) : word;
  switch (register_) {
    case kFar: {
      const auto found = slots_.find(word);
      slot_ = found == slots_.end() ? sequence_.size() : found->second;
      // A new address carries out the standing command again.
      if (registers_[kCmd] == kWcfg) run(kWcfg);
      break;
    }
    case kFdri:
      take_frame_word(word);
      break;
    case kMfwr:
      if (registers_[kCmd] == kMfw && to_write_ == 0) commit_frame();
      break;
    case kCmd:
      run(word);
      break;
    case kIdcode:
      id_error_ = word % 0x10000000 != idcode_ % 0x10000000;
      break;
    case kNextDie:
      if (wiring_.next != nullptr) wiring_.next->put(word);
      break;
    default:
      break;
  }
}

void ConfigEngine::run(std::uint32_t command) {
  if (command == kWcfg) {
    incoming_.clear();
    buffered_.clear();
  }
  if (command == kRcrc) crc_ = 0;
  if (command == kGcapture && silicon_.captures_by_command) wiring_.capture();
  if (command == kGrestore && !faulted()) wiring_.restore();
  if (command == kStart) done_ = !faulted();
  if (command == kDesync) synced_ = false;
}

// A frame reaches the memory only when the next has come in whole.
void ConfigEngine::take_frame_word(std::uint32_t word) {
  if (registers_[kCmd] != kWcfg) return;
  incoming_.push_back(word);
  if (incoming_.size() < words_) return;
  commit_frame();
  if (!buffered_.empty()) ++slot_;
  buffered_.swap(incoming_);
  incoming_.clear();
}

void ConfigEngine::commit_frame() {
  if (id_error_ || slot_ >= sequence_.size() || sequence_[slot_] == Silicon::kFiller) return;
  std::ranges::copy(buffered_, &memory_[slot_ * words_]);
}

std::uint32_t ConfigEngine::get() {
  if (to_read_ == 0) return 0;
  --to_read_;
  if (register_ == kFdro) return next_frame_word();
  if (register_ == kIdcode) return idcode_;
  if (register_ != kStat) return registers_[register_];
  return (crc_error_ ? 1 : 0) + (done_ ? 0x4000 : 0) + (id_error_ ? 0x8000 : 0);
}

std::uint32_t ConfigEngine::next_frame_word() {
  // The first words of each frame stand for LUT RAM, which is hidden unless CTL0 says otherwise.
  constexpr unsigned kLutRamWords = 8;
  const std::size_t lead_in = silicon_.lead_in_words + words_;
  if (words_read_++ < lead_in || registers_[kCmd] != kRcfg) return kJunk;
  const std::size_t number = words_read_ - 1 - lead_in;
  const std::size_t at = (slot_ * words_) + number;
  if (at >= memory_.size()) return kJunk;
  return (registers_[kCtl0] & 0x100) == 0 && number % words_ < kLutRamWords ? 0 : memory_[at];
}

}  // namespace davit::sim
