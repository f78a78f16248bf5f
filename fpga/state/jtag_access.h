#pragma once

#include "fpga/jtag/jtag_port.h"
#include "fpga/state/card_state.h"

namespace davit::fpga {

// A card that has only a JTAG cable, and so no memory within reach.
class JtagAccess : public CardAccess {
 public:
  explicit JtagAccess(XvcAddress cable) : cable_(std::move(cable)) {}

  Result<std::unique_ptr<ConfigPort>> open_port(Instant deadline) override {
    return TRY(JtagPort::open(cable_, deadline));
  }
  Result<> load(const Path& image, Instant deadline) override {
    const Bitstream bitstream = TRY(open_bitstream(image));
    return TRY(open_port(deadline))->load(bitstream.file, bitstream.bit);
  }
  Result<> read_memory(std::uint64_t /*address*/, std::span<char> /*bytes*/) override {
    return fail("JTAG does not reach the card's memory");
  }
  Result<> write_memory(std::uint64_t /*address*/, std::string_view /*bytes*/) override {
    return fail("JTAG does not reach the card's memory");
  }

 private:
  XvcAddress cable_;
};

}  // namespace davit::fpga
