#include "daemon/usage/history.h"

#include "daemon/store/event_log.h"

namespace davit::manager {
namespace {

constexpr Duration kTrimInterval = 1min;
constexpr std::size_t kMostMeasuredFirmwares = 256;

}  // namespace

void History::start() {
  trimmer_.start([this] {
    outage_.observe(trim());
    return kTrimInterval;
  });
}

std::map<std::string, Usage> History::recent_usage() const {
  const MutexLock lock(mutex_);
  return recent_;
}

ClockGuard::Reading History::read_clock() {
  const MutexLock lock(mutex_);
  return clock_guard_.read();
}

Result<> History::add_usage(const std::string& node, UsageBatch batch) {
  // An agent's wrong clock would hide these in the future, or have them trimmed.
  const auto [time, settled] = read_clock();
  for (UsageRow& row : batch.rows) {
    const WallTime start = from_unix_ms(row.start_ms);
    if (settled && (start > time + 1h || start < time - kHourlyUsageAge))
      row.start_ms = unix_ms(hour_of(time));
  }
  if (!TRY(store_usage(database_, node, batch))) return {};
  const MutexLock lock(mutex_);
  for (const UsageRow& row : batch.rows) {
    const bool fits = recent_.size() < kMostMeasuredFirmwares || recent_.contains(row.firmware);
    recent_[fits ? row.firmware : "(other)"] += row.usage;
  }
  return {};
}

Result<> History::trim() {
  const HistorySettings bounds = settings_.get().history;
  TRY(trim_events(database_, bounds.events));
  const auto [time, settled] = read_clock();
  return settled ? roll_up_usage(database_, time, bounds.usage) : Result<>();
}

}  // namespace davit::manager
