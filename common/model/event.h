#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "common/clock.h"
#include "common/log.h"
#include "common/model/names.h"

namespace davit {

// One line of the cluster's event log.
struct Event {
  std::uint64_t id = 0;
  WallTime time = wall_now();
  log::Level level = log::Level::info;
  std::string kind;
  std::string node;
  std::optional<int> card;
  std::optional<JobId> job;
  std::optional<uid_t> user;  // The job's, who may read the event.
  std::string actor;
  std::string message;
  bool operator==(const Event&) const = default;
};

}  // namespace davit
