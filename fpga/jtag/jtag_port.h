#pragma once

#include <memory>

#include "fpga/jtag/config_port.h"
#include "fpga/jtag/tap.h"

namespace davit::fpga {

// The configuration port of a Xilinx FPGA that is alone on its JTAG chain.
class JtagPort : public ConfigPort {
 public:
  // Leaves a running design undisturbed.
  static Result<std::unique_ptr<JtagPort>> open(const XvcAddress& address, Instant deadline);
  JtagPort(XvcCable cable, Instant deadline) : tap_(std::move(cable)), deadline_(deadline) {}

  std::uint32_t idcode() const { return idcode_; }
  // Asks the TAP alone, and so cannot get in the way of a design that uses ICAP.
  Result<bool> done();
  // Succeeds once DONE is low and the device is ready for a bitstream.
  Result<> erase();

  int slr_count() const override { return slr_count_; }
  Result<> send(int slr, const PacketWriter& packets) override;
  Result<Words> receive(int slr, std::size_t count) override;
  Result<> load(const ImageFile& file, const BitFile& bit) override;
  Result<std::uint32_t> exchange_with_gate(std::uint32_t word) override;

 private:
  Result<> identify();
  void instruct(int slr, std::uint64_t instruction);
  void instruct_all(std::uint64_t instruction);
  Result<std::uint64_t> flags();

  Tap tap_;
  Instant deadline_;
  std::uint32_t idcode_ = 0;
  int slr_count_ = 1;
};

}  // namespace davit::fpga
