#pragma once

#include "common/mutex.h"
#include "common/periodic_thread.h"
#include "daemon/clock_guard.h"
#include "daemon/settings.h"
#include "daemon/usage/usage_store.h"

namespace davit::manager {

// Takes usage from agents, and keeps it and the event log within their bounds.
// Thread-safe.
class History {
 public:
  History(Database& database, const Shared<Settings>& settings, const Clock& clock)
      : database_(database), settings_(settings), clock_guard_(clock) {}

  void start();
  Result<> add_usage(const std::string& node, UsageBatch batch);
  // `start` repeats it.
  Result<> trim();
  void trim_soon() { trimmer_.wake(); }
  // By firmware, since this process started.
  std::map<std::string, Usage> recent_usage() const;

 private:
  ClockGuard::Reading read_clock();

  Database& database_;
  const Shared<Settings>& settings_;

  mutable Mutex mutex_;
  ClockGuard clock_guard_ DAVIT_GUARDED_BY(mutex_);
  std::map<std::string, Usage> recent_ DAVIT_GUARDED_BY(mutex_);
  log::Outage outage_{"trimming the history"};
  PeriodicThread trimmer_;
};

}  // namespace davit::manager
