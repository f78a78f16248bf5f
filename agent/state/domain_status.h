#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>

#include "common/mutex.h"

namespace davit::agent {

// What the agent's domains last published. Thread-safe.
class DomainStatus {
 public:
  struct Entry {
    std::string status;  // A serialized v1::DomainStatuses.
    std::set<std::string> features;
    bool operator==(const Entry&) const = default;
  };

  // Returns whether it is news.
  bool post(const std::string& domain, const Entry& entry) {
    const MutexLock lock(mutex_);
    return std::exchange(entries_[domain], entry) != entry;
  }
  std::map<std::string, Entry> entries() const {
    const MutexLock lock(mutex_);
    return entries_;
  }

 private:
  mutable Mutex mutex_;
  std::map<std::string, Entry> entries_ DAVIT_GUARDED_BY(mutex_);
};

}  // namespace davit::agent
