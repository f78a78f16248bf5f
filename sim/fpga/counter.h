// The example design counter.v: what it computes, where it sits, and the files that Vivado would
// have made of it.
#pragma once

#include <array>
#include <span>

#include "sim/fpga/silicon.h"

namespace davit::sim {

inline constexpr std::size_t kCounterWords = 16;

struct Counter {
  std::uint32_t steps = 0;
  std::uint32_t sum = 0;
  std::uint32_t last_address = 0;
  std::array<std::uint32_t, kCounterWords> table{};
  // Those of its clock gate.
  std::uint32_t stopped = 0;
  std::uint32_t probe = 0;

  // One clock cycle.
  void step(std::span<std::uint32_t, kCounterWords> memory);
  bool operator==(const Counter&) const = default;
};

struct Site {
  unsigned die = 0;
  std::uint32_t frame = 0;
  unsigned bit = 0;
};

struct CounterFlipFlop {
  std::string name;
  std::uint32_t Counter::* reg = nullptr;
  unsigned bit = 0;
  Site site;
};

// The gate is in the master die, and the rest in the last.
std::vector<CounterFlipFlop> counter_flip_flops(const Silicon& silicon);
Site counter_ram_site(const Silicon& silicon, unsigned bit);
// A die holds the design if the first word of its first frame is this.
inline constexpr std::uint32_t kCounterMark = 0xC0047E40;

struct CounterOptions {
  bool partial = true;
  bool grestore = true;
};
struct CounterFiles {
  std::string bit;
  std::string cells;
  std::string locations;
};
CounterFiles counter_files(const Silicon& silicon, CounterOptions options = {});

// The device as bitfiltrator, or for the 7 series Project X-Ray, would describe it.
std::string geometry_json(const Silicon& silicon);

}  // namespace davit::sim
