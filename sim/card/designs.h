// What the simulated images compute, on the sandbox's cards and on the emulated Alveo alike.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace davit::sim {

// The data of a simulated bitstream has a line for each of these, followed by its value.
inline constexpr std::string_view kDesignLabel = "davit simulated design: ";
inline constexpr std::string_view kBanksLabel = "davit simulated banks: ";  // A 0 or 1 for each.

// Empty if `bytes` has no such line.
std::string_view labelled(std::string_view bytes, std::string_view label);

// Every design has one kernel at this address, taking (a, b, out, n) in these registers.
inline constexpr std::uint64_t kKernelAddress = 0x1800000;
inline constexpr unsigned kRegisterA = 0x10;
inline constexpr unsigned kRegisterB = 0x1c;
inline constexpr unsigned kRegisterOut = 0x28;
inline constexpr unsigned kRegisterN = 0x34;
// With this n, a kernel hangs until the card is reset.
inline constexpr std::uint32_t kNeverEnds = 0x7fffffff;

struct KernelCall {
  std::uint64_t a = 0;
  std::uint64_t b = 0;
  std::uint64_t out = 0;
  std::uint32_t n = 0;
};

// Returns false if an address is outside the card's memory.
using Design = bool (*)(std::span<char> memory, const KernelCall& call);

// Null for a design that no card can load.
Design find_design(std::string_view name);

}  // namespace davit::sim
