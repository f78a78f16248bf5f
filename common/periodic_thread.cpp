#include "common/periodic_thread.h"

namespace davit {

void PeriodicThread::start(std::function<Duration()> step) {
  thread_ = std::thread([this, step = std::move(step)] {
    std::unique_lock lock(mutex_);
    while (!stopping_) {
      woken_ = false;
      lock.unlock();
      const Duration pause = step();
      lock.lock();
      changed_.wait_for(lock, pause, [this] { return woken_ || stopping_; });
    }
  });
}

void PeriodicThread::wake() {
  const std::scoped_lock lock(mutex_);
  woken_ = true;
  changed_.notify_one();
}

void PeriodicThread::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
    changed_.notify_one();
  }
  if (thread_.joinable()) thread_.join();
}

}  // namespace davit
