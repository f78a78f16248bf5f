#pragma once

#include <sys/types.h>

#include <map>

#include "common/clock.h"

namespace davit::agent {

// Keeps a user's runaway script from passing its load on to the manager and slurmctld.
class RateLimiter {
 public:
  static constexpr int kBurst = 200;
  static constexpr Duration kInterval = 20ms;

  bool admit(uid_t user, Instant time) {
    std::erase_if(paid_off_, [&](const auto& entry) { return entry.second <= time; });
    Instant& paid_off = paid_off_.try_emplace(user, time).first->second;
    if (paid_off + kInterval > time + kBurst * kInterval) return false;
    paid_off += kInterval;
    return true;
  }

 private:
  // When each user's calls so far would have ended, had they come one an interval.
  std::map<uid_t, Instant> paid_off_;
};

}  // namespace davit::agent
