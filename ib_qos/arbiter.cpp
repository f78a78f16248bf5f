#include "ib_qos/arbiter.h"

#include <algorithm>

namespace davit::ib {
namespace {

// The packets of each lane in one round of a table.
struct Round {
  PerLane packets{};
  double total = 0;
};

Round round_of(const Arbitration& table, const PortShape& shape, LaneSet busy) {
  Round round;
  for (const auto& [lane, weight] : table) {
    if (lane == kDropLane || !busy[lane]) continue;
    round.packets.at(lane) += packets_a_turn(weight, shape);
    round.total += packets_a_turn(weight, shape);
  }
  return round;
}

// High packets for each low one. The packet that crosses the limit is still sent.
int high_burst(const Tables& tables, const PortShape& shape) {
  return tables.high_limit * 4096 / packet_bytes(shape) + 1;
}

// The most packets that a table sends between two turns of `lane`.
std::optional<int> longest_gap(const Arbitration& table, const PortShape& shape, LaneSet busy,
                               int lane) {
  if (!has_weight(table, lane)) return std::nullopt;
  int longest = 0;
  int gap = 0;
  for (int lap = 0; lap < 2; ++lap) {
    for (const ArbitrationEntry& entry : table) {
      if (entry.lane == lane && entry.weight > 0) {
        gap = 0;
      } else if (entry.lane != kDropLane && busy[entry.lane]) {
        gap += packets_a_turn(entry.weight, shape);
      }
      longest = std::max(longest, gap);
    }
  }
  return longest;
}

}  // namespace

int packets_a_turn(int weight, const PortShape& shape) {
  return (weight * kCreditBytes + packet_bytes(shape) - 1) / packet_bytes(shape);
}

PerLane saturated_shares(const Tables& programmed, const PortShape& shape, LaneSet busy) {
  if (shape.lanes == 1) return {busy[0] ? 1.0 : 0.0};
  const Round high = round_of(programmed.high, shape, busy);
  const Round low = round_of(programmed.low, shape, busy);
  double high_part = high.total > 0 ? 1 : 0;
  if (high.total > 0 && low.total > 0 && programmed.high_limit != kUnlimited) {
    const double burst = high_burst(programmed, shape);
    high_part = burst / (burst + 1);
  }
  PerLane shares{};
  for (int lane = 0; lane < kDropLane; ++lane) {
    if (high.total > 0) shares.at(lane) += high_part * high.packets.at(lane) / high.total;
    if (low.total > 0) shares.at(lane) += (1 - high_part) * low.packets.at(lane) / low.total;
  }
  return shares;
}

// Hands out the link at the saturated shares until a lane has all that it wants, and goes on
// without that lane.
PerLane throughput(const Tables& programmed, const PortShape& shape, const PerLane& demand,
                   double capacity) {
  PerLane given{};
  LaneSet wanting;
  for (int lane = 0; lane < kDropLane; ++lane) wanting[lane] = demand.at(lane) > 0;
  while (true) {
    const PerLane shares = saturated_shares(programmed, shape, wanting);
    double step = capacity;
    std::optional<int> satisfied;
    for (int lane = 0; lane < kDropLane; ++lane) {
      if (shares.at(lane) <= 0) continue;
      const double needed = (demand.at(lane) - given.at(lane)) / shares.at(lane);
      if (needed >= step) continue;
      step = needed;
      satisfied = lane;
    }
    for (int lane = 0; lane < kDropLane; ++lane) given.at(lane) += step * shares.at(lane);
    if (!satisfied) return given;
    capacity -= step;
    wanting.reset(*satisfied);
  }
}

std::optional<int> worst_wait_packets(const Tables& programmed, const PortShape& shape,
                                      LaneSet busy, int lane) {
  if (lane == kDropLane) return std::nullopt;
  if (shape.lanes == 1) return 0;
  busy.reset(lane);
  const bool unlimited = programmed.high_limit == kUnlimited;
  const int burst = high_burst(programmed, shape);
  const bool high_busy = round_of(programmed.high, shape, busy).total > 0;
  const bool low_busy = round_of(programmed.low, shape, busy).total > 0;

  std::optional<int> wait = longest_gap(programmed.high, shape, busy, lane);
  // A low packet that has started is never interrupted.
  if (wait && low_busy) *wait += 1 + (unlimited ? 0 : *wait / burst);

  std::optional<int> in_low = longest_gap(programmed.low, shape, busy, lane);
  if (!in_low || (high_busy && unlimited)) return wait;
  if (high_busy) *in_low += (*in_low + 1) * burst;
  return std::min(wait.value_or(*in_low), *in_low);
}

Forecast forecast(const Tables& programmed, const PortShape& shape,
                  std::span<const int> busy_levels, int sl) {
  const int lane = programmed.sl2vl.at(sl);
  Forecast result{.vl = lane, .strict = is_strict(programmed, shape, lane)};
  if (lane == kDropLane) return result;
  LaneSet busy;
  busy.set(lane);
  for (const int level : busy_levels) {
    const int other = programmed.sl2vl.at(level);
    if (other != kDropLane && (result.strict || !is_strict(programmed, shape, other))) {
      busy.set(other);
    }
  }
  result.percent = 100 * saturated_shares(programmed, shape, busy).at(lane);
  if (const auto packets = worst_wait_packets(programmed, shape, busy, lane)) {
    result.worst_wait_us = 8.0 * *packets * packet_bytes(shape) / shape.megabits;
  }
  return result;
}

}  // namespace davit::ib
