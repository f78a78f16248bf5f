#pragma once

#include <optional>

#include "sim/fpga/fabric.h"

namespace davit::sim {

// What the test access port says of itself. openFPGALoader refuses parts that it does not know,
// and its release 0.10 takes every instruction register for six bits, so a test can make it lie.
struct TapIdentity {
  std::optional<std::uint32_t> idcode;
  bool six_bits = false;
};

// The FPGA's test access port.
class JtagController {
 public:
  JtagController(Fabric& fabric, TapIdentity identity);
  // Clocks `bits` bits, low bit of each byte first.
  void shift(std::size_t bits, const unsigned char* tms, const unsigned char* tdi,
             unsigned char* tdo);

 private:
  enum class Job { bypass, idcode, config_in, config_out, gate };
  bool clock(bool tms, bool tdi);
  void enter_state();
  void choose_job();
  bool shift_data(bool tdi);
  unsigned char shift_config_byte(unsigned char tdi);

  Fabric& fabric_;
  std::uint32_t idcode_;
  unsigned slots_;
  unsigned state_ = 0;
  std::uint64_t instruction_ = 0;
  Job job_ = Job::idcode;
  std::size_t die_ = 0;
  std::uint32_t data_ = 0;
  unsigned shifted_ = 0;  // Bits of the configuration word in hand.
};

}  // namespace davit::sim
