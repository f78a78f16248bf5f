#pragma once

#include <deque>
#include <mutex>
#include <optional>

#include "common/clock.h"
#include "sim/card/designs.h"
#include "sim/fpga/config_engine.h"
#include "sim/fpga/counter.h"

namespace davit::sim {

// A simulated FPGA. It takes any bitstream for its part, and runs the design if that is `counter`.
// Whoever calls it holds `mutex`.
class Fabric {
 public:
  explicit Fabric(const Silicon& silicon, Duration watchdog = 30s);
  Fabric(const Fabric&) = delete;

  std::mutex mutex;

  const Silicon& silicon() const { return silicon_; }
  ConfigEngine& die(std::size_t index) { return dies_.at(index); }
  bool done() const;
  void erase();
  // Through the internal port, as a shell loads a partial bitstream.
  bool load(std::string_view bit_file);

  // The clock gate's JTAG register. None if there is no gate.
  std::optional<std::uint32_t> read_gate();
  void write_gate(std::uint32_t word);

  // The design's flip-flops. Its table is in the frames.
  Counter& counter() { return counter_; }
  bool holds_counter();
  bool clock_stopped();
  // Makes `cycles` steps, unless the clock is stopped.
  bool run(std::uint32_t cycles, std::span<std::uint32_t, kCounterWords> memory);
  // As a kernel, it makes n steps on the memory at `a`, or restarts if n is 0, and reports at
  // `out`.
  bool run_kernel(std::span<char> memory, const KernelCall& call);

 private:
  bool get(const Site& site);
  void set(const Site& site, bool value);
  void capture(unsigned die);
  void restore(unsigned die);

  Silicon silicon_;
  Duration watchdog_;
  std::deque<ConfigEngine> dies_;
  std::vector<CounterFlipFlop> flip_flops_;
  Counter counter_;
  Instant last_heard_;
};

}  // namespace davit::sim
