#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "common/clock.h"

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
  std::mutex mutex_;
  std::condition_variable changed_;
  bool woken_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

// A value that one thread replaces and others read, such as settings that can be reloaded.
template <class T>
class Shared {
 public:
  Shared() = default;
  explicit Shared(T value) : value_(std::move(value)) {}

  T get() const {
    const std::scoped_lock lock(mutex_);
    return value_;
  }
  void set(T value) {
    const std::scoped_lock lock(mutex_);
    value_ = std::move(value);
  }

 private:
  mutable std::mutex mutex_;
  T value_{};
};

}  // namespace davit
