#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace davit::sim {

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
