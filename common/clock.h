#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "common/result.h"

namespace davit {

using namespace std::chrono_literals;

using Duration = std::chrono::milliseconds;
using Instant = std::chrono::steady_clock::time_point;
// For what is stored or shown. Deadlines inside one process use Instant, which never jumps.
using WallTime = std::chrono::time_point<std::chrono::system_clock, Duration>;

inline Instant now() { return std::chrono::steady_clock::now(); }
inline WallTime wall_now() {
  return std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now());
}
// What decides by the time is given one of these, so that a test can move it.
class Clock {
 public:
  virtual ~Clock() = default;
  virtual Instant now() const = 0;
  virtual WallTime wall_now() const = 0;
};

class SystemClock final : public Clock {
 public:
  Instant now() const override { return davit::now(); }
  WallTime wall_now() const override { return davit::wall_now(); }
};

inline std::int64_t unix_ms(WallTime time) { return time.time_since_epoch().count(); }
inline WallTime from_unix_ms(std::int64_t ms) { return WallTime(Duration(ms)); }

// Zero once the deadline has passed.
Duration time_left(Instant deadline);

// Reads "250ms", "1.5s", "10m", "2h" or "7d".
Result<Duration> parse_duration(std::string_view text);
std::string format_duration(Duration duration);
// Local time, as Slurm prints it: 2026-01-31T12:00:00.
std::string format_time(WallTime time);

// Between three and five quarters of `period`, so that a cluster's nodes do not act in step.
Duration jittered(Duration period);

}  // namespace davit
