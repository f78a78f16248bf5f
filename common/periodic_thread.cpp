#include "common/periodic_thread.h"

namespace davit {

void PeriodicThread::start(std::function<Duration()> step) {
  thread_ = std::thread([this, step = std::move(step)] {
    MutexLock lock(mutex_);
    while (!stopping_) {
      woken_ = false;
      lock.unlock();
      const Duration pause = step();
      lock.lock();
      changed_.wait_until(lock, now() + pause,
                          [this]() DAVIT_REQUIRES(mutex_) { return woken_ || stopping_; });
    }
  });
}

void PeriodicThread::wake() {
  const MutexLock lock(mutex_);
  woken_ = true;
  changed_.notify_one();
}

void PeriodicThread::stop() {
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
    changed_.notify_one();
  }
  if (thread_.joinable()) thread_.join();
}

}  // namespace davit
