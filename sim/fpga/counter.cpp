#include "sim/fpga/counter.h"

#include <fmt/format.h>

#include <bit>

namespace davit::sim {

void Counter::step(std::span<std::uint32_t, kCounterWords> memory) {
  const bool filling = steps < kCounterWords;
  std::uint32_t& word = memory[(filling ? steps : sum >> 8) % kCounterWords];
  const std::uint32_t turned = std::rotl(sum, 5);
  const std::uint32_t next =
      (filling ? turned : (turned ^ table.at(last_address)) + word) + 0x9E3779B9;
  last_address = (filling ? steps : sum) % kCounterWords;
  if (filling || steps % 2 == 1) table.at(last_address) = next;
  word = next ^ steps;
  sum = next;
  ++steps;
}

std::vector<CounterFlipFlop> counter_flip_flops(const Silicon& silicon) {
  struct Reg {
    const char* name;
    std::uint32_t Counter::* member;
    unsigned width;
    bool in_gate;
  };
  constexpr std::array<Reg, 5> kRegs{
      {{"gate/davit_hold", &Counter::stopped, 1, true},
       {"gate/davit_probe", &Counter::probe, 16, true},
       {"step_reg", &Counter::steps, 32, false},
       {"sum_reg", &Counter::sum, 32, false},
       {"table_ram/last_address", &Counter::last_address, 4, false}}};
  std::vector<CounterFlipFlop> all;
  for (const Reg& reg : kRegs) {
    const unsigned die = reg.in_gate ? 0 : static_cast<unsigned>(silicon.dies.size()) - 1;
    for (unsigned bit = 0; bit < reg.width; ++bit) {
      const auto n = static_cast<unsigned>(all.size());
      all.push_back(
          {fmt::format("{}/bits[{}].davit_state_ff", reg.name, bit),
           reg.member,
           bit,
           {die, silicon.frame_address(silicon.dies[die].rows[n % 2], 1, 12), 4 + (n * 14)}});
    }
  }
  return all;
}

Site counter_ram_site(const Silicon& silicon, unsigned bit) {
  const auto die = static_cast<unsigned>(silicon.dies.size()) - 1;
  return {die, silicon.frame_address(silicon.dies[die].rows[3], 0, bit % 32), 100 + (bit / 32)};
}

}  // namespace davit::sim
