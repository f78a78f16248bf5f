// The tables by which an InfiniBand port chooses its next packet.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace davit::ib {

inline constexpr int kServiceLevels = 16;
// Also the number of data lanes that a port can have. A service level mapped here is dropped.
inline constexpr int kDropLane = 15;
// The high limit that never gives the low table a turn.
inline constexpr int kUnlimited = 255;
inline constexpr int kCreditBytes = 64;

// A bit for each service level.
using LevelMask = std::uint32_t;
constexpr LevelMask level_bit(int sl) { return sl >= 0 && sl < kServiceLevels ? 1U << sl : 0; }
std::vector<int> levels_in(LevelMask mask);

using LaneMap = std::array<std::uint8_t, kServiceLevels>;

struct ArbitrationEntry {
  std::uint8_t lane = 0;
  std::uint8_t weight = 0;  // In credits.
  auto operator<=>(const ArbitrationEntry&) const = default;
};
using Arbitration = std::vector<ArbitrationEntry>;

struct Tables {
  LaneMap sl2vl{};
  Arbitration high;
  Arbitration low;
  int high_limit = 0;
  auto operator<=>(const Tables&) const = default;
};

// opensm has a set of keys for each of these. Only NVIDIA's has one for `switch_link`, which is a
// switch port that leads to another switch.
enum class PortKind { adapter, switch_port, switch_management, router, switch_link };
inline constexpr std::array kPortKinds{PortKind::adapter, PortKind::switch_port,
                                       PortKind::switch_management, PortKind::router,
                                       PortKind::switch_link};
// Those that jobs' traffic leaves by.
inline constexpr std::array kDataPortKinds{PortKind::adapter, PortKind::switch_port,
                                           PortKind::switch_link};
inline bool is_switch_port(PortKind kind) {
  return kind == PortKind::switch_port || kind == PortKind::switch_link;
}
std::string_view plural_name(PortKind kind);

struct FabricTables {
  std::array<Tables, kPortKinds.size()> by_kind;

  Tables& operator[](PortKind kind) { return by_kind.at(static_cast<std::size_t>(kind)); }
  const Tables& operator[](PortKind kind) const {
    return by_kind.at(static_cast<std::size_t>(kind));
  }
  bool operator==(const FabricTables&) const = default;
};

// What a port has room for. The defaults are those of a 100 Gb/s ConnectX adapter.
struct PortShape {
  int lanes = 8;  // Data lanes in operation: 1, 2, 4, 8 or 15.
  int high_entries = 8;
  int low_entries = 8;
  int mtu = 4096;
  int megabits = 100000;  // Each second, after line coding.
  auto operator<=>(const PortShape&) const = default;
};

// The number of lanes for a value of PortInfo's VLCap or OperVLs, or of opensm's max_op_vls.
int lanes_of_code(int code);
// How many entries opensm fills in a table that has room for `capacity`.
int usable_entries(int capacity);
// The lane that opensm writes to a port with `lanes` lanes in place of `lane`.
std::uint8_t folded(std::uint8_t lane, int lanes);

// What opensm writes to such a port: the tables cut to size, with their lanes folded, and without
// the entries that have no weight.
Tables as_programmed(const Tables& configured, const PortShape& shape);

bool has_weight(const Arbitration& table, int lane);
// Whether packets of this service level never leave the port.
bool is_starved(const Tables& programmed, const PortShape& shape, int sl);
// Whether the lane can keep the low table waiting for ever.
bool is_strict(const Tables& programmed, const PortShape& shape, int lane);

// Whether the service level has strict priority, and there is a lane that has to wait for it.
bool preempts(const Tables& programmed, const PortShape& shape, int sl);

// As opensm.conf writes them.
std::string table_text(const LaneMap& map);
std::string table_text(const Arbitration& table);
// "3-7,11".
std::string ranges_text(std::span<const int> ascending);

}  // namespace davit::ib
