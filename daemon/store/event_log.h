#pragma once

#include "common/model/event.h"
#include "common/text.h"
#include "daemon/store/database.h"

namespace davit::manager {

// In the transaction of the change that it tells of.
void record_event(Sql& sql, const Event& event);
// For news that is not tied to a stored change.
void record_event(Database& database, const Event& event);

struct EventFilter {
  Strings nodes;  // Empty for all.
  std::optional<JobId> job;
  std::optional<uid_t> user;  // Only those of this user's jobs.
  WallTime since;
  std::size_t limit = 0;
  bool changes = false;  // Only those with an actor.
  std::string actor;
};

// The newest that match, oldest first.
Result<std::vector<Event>> list_events(Database& database, const EventFilter& filter);

// Keeps the newest `most` with an actor and as many without, so that the leases of a busy hour
// cannot push out what administrators did.
Result<> trim_events(Database& database, int most);

struct EventCount {
  std::string kind;
  std::string level;
  std::uint64_t count = 0;
};

// Trimmed events still count.
Result<std::vector<EventCount>> count_events(Database& database);

}  // namespace davit::manager
