#include "fpga/jtag/jtag_port.h"

#include <bit>
#include <thread>

namespace davit::fpga {
namespace {

// Each SLR has six bits of the instruction register. The master's are the highest.
constexpr int kSlotBits = 6;
constexpr std::uint64_t kCfgOut = 0x04;
constexpr std::uint64_t kCfgIn = 0x05;
constexpr std::uint64_t kJprogram = 0x0B;
constexpr std::uint64_t kJstart = 0x0C;
constexpr std::uint64_t kUser4 = 0x23;
constexpr std::uint64_t kStandAside = 0x24;

// What a scan of the instruction register gives back.
constexpr std::uint64_t kInitFlag = 1 << 4;
constexpr std::uint64_t kDoneFlag = 1 << 5;

}  // namespace

Result<std::unique_ptr<JtagPort>> JtagPort::open(const XvcAddress& address, Instant deadline) {
  auto port = std::make_unique<JtagPort>(TRY(XvcCable::connect(address, deadline)), deadline);
  TRY(port->identify());
  return port;
}

Result<> JtagPort::identify() {
  constexpr std::uint32_t kXilinx = 0x093;
  tap_.reset();
  // After a reset each device offers its IDCODE, and behind the last come our own ones.
  const std::uint64_t chain = TRY(tap_.exchange(Tap::Chain::data, ~0ULL, 64));
  idcode_ = static_cast<std::uint32_t>(chain);
  if (idcode_ == 0 || idcode_ == UINT32_MAX) {
    return fail("no device answers on the JTAG cable; is the board switched on?");
  }
  if (chain >> 32 != UINT32_MAX || (idcode_ & 0xFFF) != kXilinx) {
    return fail("the JTAG chain ({:#018x}) is not a Xilinx FPGA alone", chain);
  }
  // The one zero comes out as late as the register is long. Ones, meaning BYPASS, stay in it.
  const std::uint64_t echo = TRY(tap_.exchange(Tap::Chain::instruction, ~1ULL, 64));
  const int length = 63 - std::countl_one(echo);
  if (length < kSlotBits || length % kSlotBits != 0 || length > kMostSlrs * kSlotBits) {
    return fail("an instruction register of {} bits is not that of a supported FPGA", length);
  }
  slr_count_ = length / kSlotBits;
  return {};
}

void JtagPort::instruct(int slr, std::uint64_t instruction) {
  std::uint64_t value = 0;
  for (int i = 0; i < slr_count_; ++i) {
    value = value << kSlotBits | (i == slr ? instruction : kStandAside);
  }
  tap_.put(Tap::Chain::instruction, value, slr_count_ * kSlotBits);
}

void JtagPort::instruct_all(std::uint64_t instruction) {
  std::uint64_t value = 0;
  for (int i = 0; i < slr_count_; ++i) value = value << kSlotBits | instruction;
  tap_.put(Tap::Chain::instruction, value, slr_count_ * kSlotBits);
}

Result<std::uint64_t> JtagPort::flags() {
  return tap_.exchange(Tap::Chain::instruction, ~0ULL, slr_count_ * kSlotBits);
}

Result<bool> JtagPort::done() { return (TRY(flags()) & kDoneFlag) != 0; }

Result<> JtagPort::erase() {
  tap_.reset();
  instruct_all(kJprogram);
  const Instant limit = std::min(deadline_, now() + 10s);
  while ((TRY(flags()) & (kInitFlag | kDoneFlag)) != kInitFlag) {
    if (now() >= limit) return fail(ErrorKind::timeout, "the FPGA does not clear itself");
    std::this_thread::sleep_for(5ms);
  }
  return {};
}

Result<> JtagPort::send(int slr, const PacketWriter& packets) {
  instruct(slr, kCfgIn);
  tap_.begin_bytes();
  TRY(tap_.shift_bytes(packets.bytes(), Tap::Piece::last));
  return {};
}

Result<Words> JtagPort::receive(int slr, std::size_t count) {
  instruct(slr, kCfgOut);
  tap_.begin_bytes();
  return words_of(TRY(tap_.shift_bytes(std::string(4 * count, '\0'), Tap::Piece::last)));
}

Result<> JtagPort::load(const ImageFile& file, const BitFile& bit) {
  constexpr std::size_t kStartUpClocks = 2000;
  if (!bit.partial) TRY(erase());
  // The master passes on what is meant for the other SLRs.
  instruct(0, kCfgIn);
  tap_.begin_bytes();
  std::uint64_t left = bit.data.size;
  TRY(file.stream(bit.data, [&](std::string_view piece) -> Result<> {
    left -= piece.size();
    TRY(tap_.shift_bytes(piece, left == 0 ? Tap::Piece::last : Tap::Piece::more));
    return {};
  }));
  if (!bit.partial) instruct_all(kJstart);
  tap_.idle(kStartUpClocks);
  tap_.reset();
  TRY(tap_.flush());
  return {};
}

Result<std::uint32_t> JtagPort::exchange_with_gate(std::uint32_t word) {
  instruct(0, kUser4);
  return static_cast<std::uint32_t>(TRY(tap_.exchange(Tap::Chain::data, word, 32)));
}

}  // namespace davit::fpga
