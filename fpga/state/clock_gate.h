#pragma once

#include "common/clock.h"
#include "fpga/jtag/config_port.h"

namespace davit::fpga {

// The host's side of davit_clock_gate.v. The gate lets the clock go by itself unless it keeps
// hearing from the host, so no death of this process can leave a design stopped.
class ClockGate {
 public:
  explicit ClockGate(ConfigPort& port) : port_(port) {}

  struct Status {
    bool stopped = false;
    std::uint16_t probe = 0;
  };
  // Fails if the design has no gate.
  Result<Status> status();
  Result<> set_probe(std::uint16_t value);

  // Waits until the design has finished its transfers.
  Result<Status> stop(Instant deadline);
  // Call it often. It fails if the clock has run since `stop`, or since a load that stopped it.
  Result<> keep_stopped();
  // Starts the clock, and fails if it was running already.
  Result<> resume();

 private:
  Result<Status> order(std::uint32_t bits);
  ConfigPort& port_;
  Instant renewed_;
};

}  // namespace davit::fpga
