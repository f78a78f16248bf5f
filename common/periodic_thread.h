#pragma once

#include <functional>
#include <thread>

#include "common/clock.h"
#include "common/mutex.h"

namespace davit {

// A thread that repeats one step. Each step returns how long to pause before the next.
// Declare it as the last member of its owner, so that it stops before the others are destroyed.
class PeriodicThread {
 public:
  PeriodicThread() = default;
  PeriodicThread(const PeriodicThread&) = delete;
  ~PeriodicThread() { stop(); }

  void start(std::function<Duration()> step);
  // Ends the pause. If a step is under way, another follows it at once.
  void wake();
  // Waits for the step under way.
  void stop();

 private:
  Mutex mutex_;
  Condition changed_;
  bool woken_ DAVIT_GUARDED_BY(mutex_) = false;
  bool stopping_ DAVIT_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

// A value that one thread replaces and others read, such as settings that can be reloaded.
template <class T>
class Shared {
 public:
  Shared() = default;
  explicit Shared(T value) : value_(std::move(value)) {}

  T get() const {
    const MutexLock lock(mutex_);
    return value_;
  }
  void set(T value) {
    const MutexLock lock(mutex_);
    value_ = std::move(value);
  }

 private:
  mutable Mutex mutex_;
  T value_ DAVIT_GUARDED_BY(mutex_){};
};

}  // namespace davit
