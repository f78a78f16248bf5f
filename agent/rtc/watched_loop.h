#pragma once

#include <atomic>

#include "agent/domain.h"
#include "common/ipc/local_socket.h"
#include "common/periodic_thread.h"
#include "rtc/live/messages.h"

namespace davit::agent {

// Of all loops that this agent has watched.
struct FrameCounts {
  std::atomic<std::uint64_t> computed = 0;
  std::atomic<std::uint64_t> missed = 0;
  std::atomic<std::uint64_t> late = 0;
};

// One job's loop. It is asked for its status every second, and what changes becomes events and
// metrics. Thread-safe.
class WatchedLoop {
 public:
  static constexpr Duration kInterval = 1s;

  WatchedLoop(const DomainContext& context, JobId job, uid_t user, std::string name,
              LocalConnection link, FrameCounts& counts);

  uid_t user() const { return user_; }
  bool linked() const { return linked_; }
  const char* state() const { return closed_ ? "closed" : tripped_ ? "tripped" : "open"; }
  v1::Loop entry() const;

  Result<rtc::LoopStatus> ask(const rtc::LoopRequest& request, Instant deadline);
  void leave(const std::string& failure);
  void note(log::Level level, std::string kind, const std::string& what) const;

 private:
  void count_frames(const rtc::LoopStatus& status);
  void tell_of_changes(const rtc::LoopStatus& status);

  const DomainContext& context_;
  FrameCounts& counts_;
  const JobId job_;
  const uid_t user_;
  const std::string name_;
  std::atomic<bool> linked_ = true;
  std::atomic<bool> leaving_ = false;
  std::atomic<bool> closed_ = false;
  std::atomic<bool> tripped_ = false;

  std::timed_mutex mutex_;  // For all that follows.
  std::optional<LocalConnection> link_;
  std::optional<rtc::LoopStatus> counted_;
  std::uint64_t misses_ = 0;
  Instant next_misses_;
  PeriodicThread watcher_;
};

}  // namespace davit::agent
