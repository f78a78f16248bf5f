// The stored sums of usage: by the hour at first, and later by the local day.
#pragma once

#include "common/model/usage.h"
#include "daemon/store/database.h"

namespace davit::manager {

inline constexpr Duration kHourlyUsageAge = 24h * 62;

// Returns whether the batch was new.
Result<bool> store_usage(Database& database, const std::string& node, const UsageBatch& batch);

struct UsageFilter {
  WallTime since;  // Both are rounded down to the hour.
  WallTime until = WallTime::max();
  std::optional<uid_t> user;
  bool by_node = false;
};

// One row for each user, firmware and account, and each node if asked, without a start.
Result<std::vector<UsageRow>> sum_usage(Database& database, const UsageFilter& filter);

// Merges old hours into their days, and forgets what is older than `keep`.
Result<> roll_up_usage(Database& database, WallTime time, Duration keep);

}  // namespace davit::manager
