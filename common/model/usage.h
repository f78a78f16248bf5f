// What users have had of the cards, as agents count it and the manager sums it up.
#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

#include "common/clock.h"

namespace davit {

struct Usage {
  std::int64_t card_ms = 0;
  std::int64_t loads = 0;
  std::int64_t jobs = 0;
  std::int64_t queue_ms = 0;  // From those jobs' submission to their start.
  std::int64_t setup_ms = 0;  // From their start until their cards were ready.

  bool operator==(const Usage&) const = default;
  Usage& operator+=(const Usage& more) {
    card_ms += more.card_ms;
    loads += more.loads;
    jobs += more.jobs;
    queue_ms += more.queue_ms;
    setup_ms += more.setup_ms;
    return *this;
  }
};

inline constexpr std::size_t kLongestUsageName = 64;

struct UsageRow {
  std::int64_t start_ms = 0;  // Of the hour.
  std::optional<uid_t> user;  // None for a load that no job asked for.
  std::string firmware;       // The name, "(own)" or "(none)".
  Usage usage;
  std::string account;
  std::string node;  // These two are the manager's to fill in.
  std::string zone;
  bool operator==(const UsageRow&) const = default;
};

// An agent repeats a batch unchanged until the manager has confirmed it. Ids rise within an epoch,
// which changes when the agent loses its state.
struct UsageBatch {
  std::int64_t epoch = 0;
  std::int64_t id = 0;
  std::vector<UsageRow> rows;
  bool operator==(const UsageBatch&) const = default;
};

inline WallTime hour_of(WallTime time) { return std::chrono::floor<std::chrono::hours>(time); }

}  // namespace davit
