// The small blocks of a shell.
#pragma once

#include <endian.h>

#include <functional>
#include <utility>

#include "sim/alveo/registers.h"
#include "sim/alveo/user_region.h"
#include "sim/alveo/vfio_user.h"
#include "sim/axlf.h"

namespace davit::sim::alveo {

// The port through which the driver configures a region while its gate is closed.
class Icap : public Registers {
 public:
  // Returns whether the bitstream was taken.
  using Configure = std::function<bool(std::string_view bitstream)>;
  explicit Icap(Configure configure)
      : Registers{{kChipId, 0x14b37093}, {kRoom, 1023}, {kWaiting, 1}},
        configure_(std::move(configure)) {}

  void set_gate_closed(bool closed) {
    gate_closed_ = closed;
    bitstream_.clear();
    failed_ = false;
  }

  void write(std::uint32_t offset, std::uint32_t value) override {
    if (offset == kData && gate_closed_) bitstream_ += bytes_of(htobe32(value));
  }

  // The driver asks for the status once it has sent everything.
  std::uint32_t read(std::uint32_t offset) override {
    if (offset != kStatus) return at(offset);
    if (!bitstream_.empty()) failed_ = !configure_(std::exchange(bitstream_, {}));
    return failed_ ? 0 : 5;
  }

 private:
  static constexpr std::uint32_t kData = 0x100;
  static constexpr std::uint32_t kChipId = 0x104;
  static constexpr std::uint32_t kStatus = 0x110;
  static constexpr std::uint32_t kRoom = 0x114;
  static constexpr std::uint32_t kWaiting = 0x118;

  Configure configure_;
  std::string bitstream_;
  bool gate_closed_ = false;
  bool failed_ = false;
};

// Cuts a region off while it is configured.
class Gate : public Registers {
 public:
  explicit Gate(Icap& icap) : icap_(icap) {}
  std::uint32_t read(std::uint32_t /*offset*/) override { return state_; }
  void write(std::uint32_t /*offset*/, std::uint32_t value) override {
    state_ = value;
    icap_.set_gate_closed(value != kOpen);
  }

 private:
  static constexpr std::uint32_t kOpen = 3;
  Icap& icap_;
  std::uint32_t state_ = kOpen;
};

// It starts at 300 MHz, and is always locked.
class ClockWizard : public Registers {
 public:
  ClockWizard() : Registers{{0x200, 0x0c01}, {0x208, 4}} {}
  std::uint32_t read(std::uint32_t offset) override { return offset == 4 ? 1 : at(offset); }
};

class Firewall : public Registers {
 public:
  void trip() { at(kStatus) = 4; }
  void write(std::uint32_t offset, std::uint32_t value) override {
    at(offset) = value;
    if (offset == kUnblock) at(kStatus) = 0;
  }

 private:
  static constexpr std::uint32_t kStatus = 0;
  static constexpr std::uint32_t kUnblock = 8;
};

// The handshake of a kernel that HLS made. The driver polls it.
class ComputeUnit : public Registers {
 public:
  // Returns whether the kernel has ended. It is asked again at each poll until then.
  using Kernel = std::function<bool(Registers& arguments)>;
  explicit ComputeUnit(Kernel kernel) : kernel_(std::move(kernel)) {}

  void write(std::uint32_t offset, std::uint32_t value) override {
    if (offset == 0) running_ = running_ || (value & kStart) != 0;
    at(offset) = value;
  }

  std::uint32_t read(std::uint32_t offset) override {
    if (offset != 0) return at(offset);
    if (!running_) return kIdle;
    running_ = !kernel_(*this);
    return running_ ? kStart : kDone | kIdle | kReady;
  }

  void stop() { running_ = false; }

 private:
  static constexpr std::uint32_t kStart = 1;
  static constexpr std::uint32_t kDone = 2;
  static constexpr std::uint32_t kIdle = 4;
  static constexpr std::uint32_t kReady = 8;

  Kernel kernel_;
  bool running_ = false;
};

// Lets the card reach the pool of host memory, which is up to 256 pieces of one size.
class AddressTranslator : public Registers {
 public:
  explicit AddressTranslator(PciHost& host) : Registers{{kCapacity, 256 << 16}}, host_(host) {}

  // Empty unless it lies within one piece.
  std::span<char> memory(std::uint64_t address, std::uint64_t size) {
    const std::uint64_t offset = address - pair_at(kBase);
    if (at(kPieces) == 0 || offset >> at(kRangeBits) != 0) return {};
    const std::uint64_t piece_size = (std::uint64_t{1} << at(kRangeBits)) / at(kPieces);
    const auto entry = static_cast<std::uint32_t>(kTable + (offset / piece_size * 8));
    return host_.memory(pair_at(entry) + (offset % piece_size), size);
  }

 private:
  static constexpr std::uint32_t kCapacity = 0x04;
  static constexpr std::uint32_t kPieces = 0x08;
  static constexpr std::uint32_t kBase = 0x10;
  static constexpr std::uint32_t kRangeBits = 0x18;
  static constexpr std::uint32_t kTable = 0x800;

  PciHost& host_;
};

}  // namespace davit::sim::alveo
