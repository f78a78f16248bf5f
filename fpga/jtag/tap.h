#pragma once

#include "fpga/jtag/xvc.h"

namespace davit::fpga {

// Steps an IEEE 1149.1 controller. Each scan starts and ends in Run-Test/Idle. Moves whose outcome
// nobody needs are sent with the next that somebody does, since a round trip costs more than bits.
class Tap {
 public:
  enum class Chain : bool { data, instruction };
  explicit Tap(XvcCable cable) : cable_(std::move(cable)) {}

  void reset();
  void idle(std::size_t clocks);
  // Up to 64 bits, low bit first.
  void put(Chain chain, std::uint64_t value, int bits);
  Result<std::uint64_t> exchange(Chain chain, std::uint64_t value, int bits);

  // A long scan of the data chain, high bit of each byte first, in as many pieces as it takes.
  void begin_bytes();
  enum class Piece : bool { more, last };
  Result<std::string> shift_bytes(std::string_view bytes, Piece piece);

  Result<std::string> flush();

 private:
  void clock(bool tms, bool tdi = true);
  void enter_shift(Chain chain);

  XvcCable cable_;
  std::string tms_;
  std::string tdi_;
  std::size_t queued_ = 0;
};

}  // namespace davit::fpga
