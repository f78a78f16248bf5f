#include "sim/fpga/fabric.h"

#include <algorithm>
#include <cstring>

namespace davit::sim {

Fabric::Fabric(const Silicon& silicon, Duration watchdog)
    : silicon_(silicon), watchdog_(watchdog), flip_flops_(counter_flip_flops(silicon)) {
  for (auto index = static_cast<unsigned>(silicon.dies.size()); index-- > 0;) {
    dies_.emplace_front(
        silicon, silicon.dies[index],
        ConfigEngine::Wiring{[this, index] { capture(index); }, [this, index] { restore(index); },
                             dies_.empty() ? nullptr : &dies_.front()});
  }
}

bool Fabric::done() const { return std::ranges::all_of(dies_, &ConfigEngine::done); }

void Fabric::erase() {
  for (ConfigEngine& engine : dies_) engine.erase();
  counter_ = {};
}

bool Fabric::load(std::string_view bit_file) {
  for (ConfigEngine& engine : dies_) engine.abort();
  for (auto at = bit_file.find("\xAA\x99\x55\x66"); at < bit_file.size() - 3; at += 4) {
    std::uint32_t word = 0;
    for (const char byte : bit_file.substr(at, 4))
      word = (word * 256) + static_cast<unsigned char>(byte);
    dies_[0].put(word);
  }
  return done();
}

bool Fabric::holds_counter() { return dies_[0].frame(0)[0] == kCounterMark; }

bool Fabric::get(const Site& site) {
  return (dies_[site.die].frame(site.frame)[site.bit / 32] >> site.bit % 32) % 2 == 1;
}

void Fabric::set(const Site& site, bool value) {
  if (get(site) != value) dies_[site.die].frame(site.frame)[site.bit / 32] ^= 1U << site.bit % 32;
}

void Fabric::capture(unsigned die) {
  if (!holds_counter()) return;
  clock_stopped();
  for (const CounterFlipFlop& flip_flop : flip_flops_) {
    const bool value = (counter_.*flip_flop.reg >> flip_flop.bit) % 2 == 1;
    if (flip_flop.site.die == die) set(flip_flop.site, value != silicon_.inverts_flip_flops);
  }
}

void Fabric::restore(unsigned die) {
  if (!holds_counter()) return;
  last_heard_ = now();
  for (const CounterFlipFlop& flip_flop : flip_flops_) {
    if (flip_flop.site.die != die) continue;
    std::uint32_t& reg = counter_.*flip_flop.reg;
    reg &= ~(1U << flip_flop.bit);
    if (get(flip_flop.site) != silicon_.inverts_flip_flops) reg |= 1U << flip_flop.bit;
  }
}

bool Fabric::clock_stopped() {
  if (now() > last_heard_ + watchdog_) counter_.stopped = 0;
  return counter_.stopped != 0;
}

std::optional<std::uint32_t> Fabric::read_gate() {
  if (!holds_counter() || !done()) return std::nullopt;
  return 0xDA000000 + (clock_stopped() ? 0x10000 : 0) + counter_.probe;
}

void Fabric::write_gate(std::uint32_t word) {
  if (!read_gate() || word / 0x1000000 != 0xD5) return;
  const std::uint32_t verb = word / 0x10000 % 4;
  if (verb != 0) last_heard_ = now();
  if (verb == 1 || verb == 3) counter_.stopped = verb == 1 ? 1 : 0;
  if ((word & 0x40000) != 0) counter_.probe = word % 0x10000;
}

bool Fabric::run(std::uint32_t cycles, std::span<std::uint32_t, kCounterWords> memory) {
  constexpr unsigned kTableBits = 32 * kCounterWords;
  if (!holds_counter() || !done() || clock_stopped()) return false;
  counter_.table = {};
  for (unsigned bit = 0; bit < kTableBits; ++bit) {
    if (get(counter_ram_site(silicon_, bit))) counter_.table.at(bit / 32) |= 1U << bit % 32;
  }
  while (cycles-- > 0) counter_.step(memory);
  for (unsigned bit = 0; bit < kTableBits; ++bit) {
    set(counter_ram_site(silicon_, bit), (counter_.table.at(bit / 32) >> bit % 32) % 2 == 1);
  }
  return true;
}

bool Fabric::run_kernel(std::span<char> memory, const KernelCall& call) {
  std::array<std::uint32_t, kCounterWords> words{};
  if (std::max(call.a, call.out) > memory.size() - sizeof words) return false;
  std::memcpy(words.data(), &memory[call.a], sizeof words);
  if (!run(call.n, words)) return false;
  if (call.n == 0) counter_.steps = counter_.sum = 0;
  const std::array report{counter_.steps, counter_.sum};
  std::memcpy(&memory[call.a], words.data(), sizeof words);
  std::memcpy(&memory[call.out], report.data(), sizeof report);
  return true;
}

}  // namespace davit::sim
