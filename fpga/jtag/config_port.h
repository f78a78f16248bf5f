#pragma once

#include "fpga/formats/bit_file.h"

namespace davit::fpga {

// A way into a device's configuration logic. JTAG is one, and ICAP could be another.
// SLRs are numbered in the order of configuration.
class ConfigPort {
 public:
  virtual ~ConfigPort() = default;

  virtual int slr_count() const = 0;
  virtual Result<> send(int slr, const PacketWriter& packets) = 0;
  // The words that the packets sent last asked for.
  virtual Result<Words> receive(int slr, std::size_t count) = 0;
  // Erases the device first unless the bitstream is partial. Success proves nothing.
  virtual Result<> load(const ImageFile& file, const BitFile& bit) = 0;
  // Writes the register of the design's davit_clock_gate, and returns what it held before.
  virtual Result<std::uint32_t> exchange_with_gate(std::uint32_t word) = 0;
};

Result<std::uint32_t> read_register(ConfigPort& port, int slr, Register source);
// Fails unless every SLR has finished its start-up, with no complaint about a CRC or the part.
Result<> check_started(ConfigPort& port);

}  // namespace davit::fpga
