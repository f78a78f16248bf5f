#include "sim/fpga/jtag_controller.h"

#include <algorithm>

namespace davit::sim {
namespace {

enum TapState : unsigned char {
  kReset,
  kIdle,
  kSelectDr,
  kCaptureDr,
  kShiftDr,
  kExit1Dr,
  kPauseDr,
  kExit2Dr,
  kUpdateDr,
  kSelectIr,
  kCaptureIr,
  kShiftIr,
  kExit1Ir,
  kPauseIr,
  kExit2Ir,
  kUpdateIr,
};

// For TMS low, and high.
constexpr std::array<std::array<TapState, 2>, 16> kNextState{{
    {kIdle, kReset},
    {kIdle, kSelectDr},
    {kCaptureDr, kSelectIr},
    {kShiftDr, kExit1Dr},
    {kShiftDr, kExit1Dr},
    {kPauseDr, kUpdateDr},
    {kPauseDr, kExit2Dr},
    {kShiftDr, kUpdateDr},
    {kIdle, kSelectDr},
    {kCaptureIr, kReset},
    {kShiftIr, kExit1Ir},
    {kShiftIr, kExit1Ir},
    {kPauseIr, kUpdateIr},
    {kPauseIr, kExit2Ir},
    {kShiftIr, kUpdateIr},
    {kIdle, kSelectDr},
}};

unsigned char backwards(unsigned byte) {
  byte = (byte & 0xF0) >> 4 | (byte & 0x0F) << 4;
  byte = (byte & 0xCC) >> 2 | (byte & 0x33) << 2;
  return static_cast<unsigned char>((byte & 0xAA) >> 1 | (byte & 0x55) << 1);
}

}  // namespace

JtagController::JtagController(Fabric& fabric, TapIdentity identity)
    : fabric_(fabric),
      idcode_(identity.idcode.value_or(fabric.silicon().dies[0].idcode)),
      slots_(identity.six_bits ? 1 : static_cast<unsigned>(fabric.silicon().dies.size())) {}

void JtagController::shift(std::size_t bits, const unsigned char* tms, const unsigned char* tdi,
                           unsigned char* tdo) {
  for (std::size_t byte = 0; 8 * byte < bits; ++byte) {
    const std::size_t count = std::min<std::size_t>(8, bits - (8 * byte));
    const bool configuring = job_ == Job::config_in || job_ == Job::config_out;
    if (count == 8 && tms[byte] == 0 && state_ == kShiftDr && configuring && shifted_ <= 24) {
      tdo[byte] = shift_config_byte(tdi[byte]);
      continue;
    }
    unsigned out = 0;
    for (unsigned bit = 0; bit < count; ++bit) {
      if (clock((tms[byte] >> bit) % 2 == 1, (tdi[byte] >> bit) % 2 == 1)) out += 1U << bit;
    }
    tdo[byte] = static_cast<unsigned char>(out);
  }
}

bool JtagController::clock(bool tms, bool tdi) {
  bool tdo = false;
  if (state_ == kShiftDr) tdo = shift_data(tdi);
  if (state_ == kShiftIr) {
    tdo = instruction_ % 2 == 1;
    instruction_ = (instruction_ / 2) + (tdi ? 1ULL << ((6 * slots_) - 1) : 0);
  }
  state_ = kNextState[state_][tms ? 1 : 0];
  enter_state();
  return tdo;
}

void JtagController::enter_state() {
  if (state_ == kReset) {
    job_ = Job::idcode;
    for (std::size_t i = 0; i < fabric_.silicon().dies.size(); ++i) fabric_.die(i).abort();
  } else if (state_ == kCaptureIr) {
    instruction_ = 0;
    for (unsigned slot = 0; slot < slots_; ++slot) {
      instruction_ = (instruction_ * 64) + (fabric_.done() ? 0x35 : 0x11);
    }
  } else if (state_ == kUpdateIr) {
    choose_job();
  } else if (state_ == kCaptureDr) {
    shifted_ = 0;
    data_ = job_ == Job::idcode ? idcode_ : job_ == Job::gate ? fabric_.read_gate().value_or(0) : 0;
  } else if (state_ == kUpdateDr && job_ == Job::gate) {
    fabric_.write_gate(data_);
  }
}

// An instruction for one die needs 0x24 in the slots of all others. The master has the highest.
void JtagController::choose_job() {
  std::vector<std::uint64_t> codes(slots_);
  for (unsigned slot = 0; slot < slots_; ++slot)
    codes[slots_ - 1 - slot] = (instruction_ >> 6 * slot) % 64;
  const auto count = [&](std::uint64_t code) { return std::ranges::count(codes, code); };
  if (count(0x0B) == slots_) fabric_.erase();
  job_ = count(0x09) == slots_ ? Job::idcode : Job::bypass;
  for (std::size_t die = 0; die < slots_ && count(0x24) == slots_ - 1; ++die) {
    if (codes[die] == 0x24) continue;
    die_ = die;
    if (codes[die] == 0x05) job_ = Job::config_in;
    if (codes[die] == 0x04) job_ = Job::config_out;
    if (codes[die] == 0x23 && die == 0) job_ = Job::gate;
  }
}

bool JtagController::shift_data(bool tdi) {
  if (job_ != Job::config_in && job_ != Job::config_out) {
    const bool tdo = data_ % 2 == 1;
    data_ = !tdi ? data_ / 2 : job_ == Job::bypass ? 1 : (data_ / 2) + 0x80000000;
    return tdo;
  }
  if (job_ == Job::config_out && shifted_ == 0) data_ = fabric_.die(die_).get();
  const bool tdo = data_ >= 0x80000000;
  data_ = (data_ * 2) + (tdi ? 1 : 0);
  shifted_ = (shifted_ + 1) % 32;
  if (job_ == Job::config_in && shifted_ == 0) fabric_.die(die_).put(data_);
  return tdo;
}

// Eight calls of shift_data in one, for the megabytes of a real bitstream.
unsigned char JtagController::shift_config_byte(unsigned char tdi) {
  if (job_ == Job::config_out && shifted_ == 0) data_ = fabric_.die(die_).get();
  const unsigned char tdo = backwards(data_ >> 24);
  data_ = (data_ * 256) + backwards(tdi);
  shifted_ = (shifted_ + 8) % 32;
  if (job_ == Job::config_in && shifted_ == 0) fabric_.die(die_).put(data_);
  return tdo;
}

}  // namespace davit::sim
