#pragma once

#include "common/event.h"
#include "common/text.h"
#include "daemon/database.h"

namespace davit::manager {

inline constexpr std::int64_t kMostEvents = 200000;

// In the transaction of the change that it tells of. The oldest event beyond the limit goes.
void record_event(Sql& sql, const Event& event);
// For news that is not tied to a stored change.
void record_event(Database& database, const Event& event);

struct EventFilter {
  Strings nodes;  // Empty for all.
  std::optional<JobId> job;
  WallTime since;
  std::size_t limit = 0;
};

// The newest that match, oldest first.
Result<std::vector<Event>> list_events(Database& database, const EventFilter& filter);

}  // namespace davit::manager
