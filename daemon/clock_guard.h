#pragma once

#include <optional>

#include "common/clock.h"

namespace davit::manager {

// Tells a wall clock that was set from one that is wrong for a moment, by the monotonic clock: a
// step counts only once it has lasted. Whatever deletes or expires by the time asks this first.
// Not thread-safe.
class ClockGuard {
 public:
  static constexpr Duration kTimeToSettle = 10min;

  struct Reading {
    WallTime earliest;     // Of the wall clock, and of what it would show without its last step.
    bool settled = false;  // It has made no step for that long, nor has this process started.
  };

  explicit ClockGuard(const Clock& clock) : clock_(clock) {}

  Reading read() {
    constexpr Duration kSmallestStep = 2s;
    const WallTime time = clock_.wall_now();
    const Instant instant = clock_.now();
    const WallTime origin = time - std::chrono::floor<Duration>(instant.time_since_epoch());
    if (!trusted_origin_ || std::chrono::abs(origin - origin_) > kSmallestStep)
      stepped_at_ = instant;
    origin_ = origin;
    const bool settled = instant >= stepped_at_ + kTimeToSettle;
    if (settled || !trusted_origin_) trusted_origin_ = origin;
    return {time - std::max(origin - *trusted_origin_, 0ms), settled};
  }

 private:
  const Clock& clock_;
  // An origin is the wall time at which the monotonic clock began.
  WallTime origin_;
  std::optional<WallTime> trusted_origin_;
  Instant stepped_at_;
};

}  // namespace davit::manager
