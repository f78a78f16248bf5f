#include "ib_qos/tables.h"

#include <fmt/format.h>

#include "common/text.h"

namespace davit::ib {

std::vector<int> levels_in(LevelMask mask) {
  std::vector<int> levels;
  for (int sl = 0; sl < kServiceLevels; ++sl) {
    if ((mask & level_bit(sl)) != 0) levels.push_back(sl);
  }
  return levels;
}
namespace {

Arbitration cut_and_folded(const Arbitration& table, int capacity, int lanes) {
  Arbitration kept;
  const auto count = std::min<std::size_t>(table.size(), usable_entries(capacity));
  for (const auto& [lane, weight] : std::span(table).first(count)) {
    if (weight > 0) kept.push_back({folded(lane, lanes), weight});
  }
  return kept;
}

}  // namespace

std::string_view plural_name(PortKind kind) {
  constexpr std::array kNames{"adapters", "switch ports", "switches' own ports", "routers",
                              "links between switches"};
  return kNames.at(static_cast<std::size_t>(kind));
}

int lanes_of_code(int code) { return code >= 5 ? kDropLane : 1 << std::max(code - 1, 0); }

// opensm takes the length of the second block modulo 32, so of 64 entries it fills 32.
int usable_entries(int capacity) { return capacity <= 32 ? capacity : 32 + capacity % 32; }

std::uint8_t folded(std::uint8_t lane, int lanes) {
  if (lane == kDropLane || lanes == kDropLane) return lane;
  return static_cast<std::uint8_t>(lane & (lanes - 1));
}

Tables as_programmed(const Tables& configured, const PortShape& shape) {
  Tables programmed{.sl2vl = configured.sl2vl,
                    .high = cut_and_folded(configured.high, shape.high_entries, shape.lanes),
                    .low = cut_and_folded(configured.low, shape.low_entries, shape.lanes),
                    .high_limit = configured.high_limit};
  for (std::uint8_t& lane : programmed.sl2vl) lane = folded(lane, shape.lanes);
  return programmed;
}

bool has_weight(const Arbitration& table, int lane) {
  return std::ranges::any_of(
      table, [&](const ArbitrationEntry& entry) { return entry.lane == lane && entry.weight > 0; });
}

bool is_starved(const Tables& programmed, const PortShape& shape, int sl) {
  const int lane = programmed.sl2vl.at(sl);
  if (lane == kDropLane) return true;
  // With one lane there is nothing to arbitrate.
  return shape.lanes > 1 && !has_weight(programmed.high, lane) && !has_weight(programmed.low, lane);
}

bool is_strict(const Tables& programmed, const PortShape& shape, int lane) {
  return shape.lanes > 1 && programmed.high_limit == kUnlimited &&
         has_weight(programmed.high, lane);
}

bool preempts(const Tables& programmed, const PortShape& shape, int sl) {
  const auto waits = [&](const ArbitrationEntry& entry) {
    return !has_weight(programmed.high, entry.lane);
  };
  return is_strict(programmed, shape, programmed.sl2vl.at(sl)) &&
         std::ranges::any_of(programmed.low, waits);
}

std::string table_text(const LaneMap& map) { return fmt::format("{}", fmt::join(map, ",")); }

std::string table_text(const Arbitration& table) {
  Strings entries;
  for (const auto& [lane, weight] : table) entries.push_back(fmt::format("{}:{}", lane, weight));
  return entries.empty() ? "0:0" : join(entries, ",");
}

std::string ranges_text(std::span<const int> ascending) {
  Strings ranges;
  for (std::size_t first = 0, last = 0; first < ascending.size(); first = ++last) {
    while (last + 1 < ascending.size() && ascending[last + 1] == ascending[last] + 1) ++last;
    ranges.push_back(first == last ? std::to_string(ascending[first])
                                   : fmt::format("{}-{}", ascending[first], ascending[last]));
  }
  return join(ranges, ",");
}

}  // namespace davit::ib
