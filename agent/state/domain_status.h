#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>

namespace davit::agent {

// What the agent's parts last published. Thread-safe.
class Bulletin {
 public:
  struct Notice {
    std::string status;  // JSON.
    std::set<std::string> features;
    bool operator==(const Notice&) const = default;
  };

  // Returns whether it is news.
  bool post(const std::string& part, const Notice& notice) {
    const std::scoped_lock lock(mutex_);
    return std::exchange(notices_[part], notice) != notice;
  }
  std::map<std::string, Notice> notices() const {
    const std::scoped_lock lock(mutex_);
    return notices_;
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::string, Notice> notices_;
};

}  // namespace davit::agent
