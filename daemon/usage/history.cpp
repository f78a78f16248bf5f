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

Result<> History::add_usage(const std::string& node, const UsageBatch& batch) {
  if (!TRY(store_usage(database_, node, batch))) return {};
  const MutexLock lock(mutex_);
  for (const UsageRow& row : batch.rows) {
    const bool fits = recent_.size() < kMostMeasuredFirmwares || recent_.contains(row.firmware);
    recent_[fits ? row.firmware : "(other)"] += row.usage;
  }
  return {};
}

Result<> History::trim() const {
  const HistorySettings bounds = settings_.get().history;
  TRY(trim_events(database_, bounds.events));
  return roll_up_usage(database_, wall_now(), bounds.usage);
}

}  // namespace davit::manager
