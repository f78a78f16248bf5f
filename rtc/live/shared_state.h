// All that the loop's thread shares with the others. Each member has one writing side.
#pragma once

#include <array>

#include "rtc/core/fold.h"
#include "rtc/io/stream.h"

namespace davit::rtc {

enum class Opened : std::uint8_t {
  no,
  at_start,
  on_request,
  no_frames,
  rank_behind,
  saturated,
  not_finite,
  no_light,
  unsent,
  stream_lost,
  engine_failed,
  ending,
};

struct Controls {
  std::atomic<double> gain = 0;
  std::atomic<std::uint32_t> matrices = 1;  // Generation g lies in bank g % 2.
  std::array<Terms, 2> terms;               // Only the bank that is not in use may change.
  // Each is taken once: a loop that has opened itself stays open.
  std::atomic<bool> open = false;
  std::atomic<bool> close = false;
  std::atomic<bool> stream_lost = false;
  // Raised after any change above.
  std::atomic<std::uint64_t> revision = 0;

  std::atomic<bool> end = false;
  std::atomic<bool> leader_lost = false;
};

struct Gauges {
  std::atomic<std::uint64_t> revision = 0;  // The one in force.
  std::atomic<std::uint32_t> matrices = 1;
  std::atomic<Opened> opened = Opened::at_start;
  std::atomic<bool> flowing = false;
  std::atomic<int> rank_behind = 0;
  std::atomic<int> dark_sensor = -1;   // In the newest frame.
  std::atomic<int> lost_sensor = 0;    // The one for which it opened.
  std::atomic<bool> delivered = true;  // The newest command.
  std::atomic<bool> ended = false;

  std::atomic<std::uint64_t> frames = 0;
  std::atomic<std::uint64_t> missed = 0;  // Frames that gave no command.
  std::atomic<std::uint64_t> late = 0;    // Commands that took more than a period.
  std::atomic<std::uint64_t> unsent = 0;
  std::atomic<std::uint64_t> dark = 0;
  std::atomic<std::int64_t> total_latency = 0;
  std::atomic<std::int64_t> worst_latency = 0;
  PacketCounts packets;
};

struct SharedState {
  alignas(64) Controls controls;
  alignas(64) Gauges gauges;
};

}  // namespace davit::rtc
