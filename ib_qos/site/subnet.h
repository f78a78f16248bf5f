// What opensm's policy and partition files can name.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

namespace davit::ib {

// A P_Key's top bit says whether a member is full, and is no part of the partition's number.
inline constexpr std::uint16_t kPkeyBits = 0x7fff;
inline constexpr std::uint16_t kDefaultPkey = 0x7fff;

// As in NodeInfo.
enum class NodeType { adapter = 1, switch_node = 2, router = 3 };

// Where a path can start or end. A switch has one, its port 0.
struct EndPort {
  std::uint64_t guid = 0;  // The port's.
  NodeType type = NodeType::adapter;
  std::string node;
  int number = 0;
  std::uint16_t lid = 0;
  bool runs_opensm = false;
};
using Subnet = std::vector<EndPort>;

struct Range {
  std::uint64_t first = 0;
  std::uint64_t last = 0;
};
using Ranges = std::vector<Range>;

inline bool is_within(const Ranges& ranges, std::uint64_t number) {
  return std::ranges::any_of(
      ranges, [&](const Range& one) { return one.first <= number && number <= one.last; });
}

// A mistake in one of the files.
struct Flaw {
  int line = 0;
  std::string cause;
};

}  // namespace davit::ib
