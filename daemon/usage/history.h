#pragma once

#include "common/mutex.h"
#include "common/periodic_thread.h"
#include "daemon/settings.h"
#include "daemon/usage/usage_store.h"

namespace davit::manager {

// Takes usage from agents, and keeps it and the event log within their bounds.
// Thread-safe.
class History {
 public:
  History(Database& database, const Shared<Settings>& settings)
      : database_(database), settings_(settings) {}

  void start();
  Result<> add_usage(const std::string& node, const UsageBatch& batch);
  void trim_soon() { trimmer_.wake(); }
  // By firmware, since this process started.
  std::map<std::string, Usage> recent_usage() const;

 private:
  Result<> trim() const;

  Database& database_;
  const Shared<Settings>& settings_;
  mutable Mutex mutex_;
  std::map<std::string, Usage> recent_ DAVIT_GUARDED_BY(mutex_);
  log::Outage outage_{"trimming the history"};
  PeriodicThread trimmer_;
};

}  // namespace davit::manager
