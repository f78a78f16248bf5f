// A mutex that Clang's thread-safety analysis understands, which the standard library's is not.
// Say which lock guards each member and which a function needs, and `./dev lint` checks every use.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

#ifdef __clang__
#define DAVIT_LOCKING(attribute) __attribute__((attribute))
#else
#define DAVIT_LOCKING(attribute)
#endif
#define DAVIT_GUARDED_BY(mutex) DAVIT_LOCKING(guarded_by(mutex))
// For a function or a lambda that runs with the lock held.
#define DAVIT_REQUIRES(mutex) DAVIT_LOCKING(requires_capability(mutex))

namespace davit {

class DAVIT_LOCKING(capability("mutex")) Mutex {
 public:
  void lock() DAVIT_LOCKING(acquire_capability()) { mutex_.lock(); }
  void unlock() DAVIT_LOCKING(release_capability()) { mutex_.unlock(); }
  bool try_lock() DAVIT_LOCKING(try_acquire_capability(true)) { return mutex_.try_lock(); }

 private:
  friend class MutexLock;
  std::mutex mutex_;
};

class DAVIT_LOCKING(scoped_lockable) MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) DAVIT_LOCKING(acquire_capability(mutex)) : lock_(mutex.mutex_) {}
  MutexLock(Mutex& mutex, std::adopt_lock_t adopt) DAVIT_REQUIRES(mutex)
      : lock_(mutex.mutex_, adopt) {}
  ~MutexLock() DAVIT_LOCKING(release_capability()) = default;

  void lock() DAVIT_LOCKING(acquire_capability()) { lock_.lock(); }
  void unlock() DAVIT_LOCKING(release_capability()) { lock_.unlock(); }

 private:
  friend class Condition;
  std::unique_lock<std::mutex> lock_;
};

class Condition {
 public:
  template <class Predicate>
  void wait(MutexLock& lock, Predicate holds) {
    variable_.wait(lock.lock_, holds);
  }
  // Returns whether it holds.
  template <class Predicate>
  bool wait_until(MutexLock& lock, std::chrono::steady_clock::time_point deadline,
                  Predicate holds) {
    return variable_.wait_until(lock.lock_, deadline, holds);
  }
  void notify_one() { variable_.notify_one(); }
  void notify_all() { variable_.notify_all(); }

 private:
  std::condition_variable variable_;
};

}  // namespace davit
