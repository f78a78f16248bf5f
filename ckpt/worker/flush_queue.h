#pragma once

#include <deque>
#include <thread>

#include "ckpt/engine/engine.h"
#include "common/mutex.h"

namespace davit::ckpt {

// A worker's flushes, on a thread and links of their own, so that a slow prefix delays no
// protection. All workers must add the same jobs in the same order.
class FlushQueue {
 public:
  FlushQueue(Transport& links, const EngineConfig& config);
  FlushQueue(const FlushQueue&) = delete;
  // Finishes all jobs.
  ~FlushQueue();

  enum class Job { flush, retire };
  void add(Job job, const Cached& cached);
  bool has(DatasetKey key);
  // Waits until at most `backlog` flushes are left, or with 0 until all is done. Returns what has
  // gone wrong since the last call.
  Strings await(int backlog);

 private:
  void run();

  Engine engine_;
  Mutex mutex_;
  Condition changed_;
  std::deque<std::pair<Job, Cached>> jobs_ DAVIT_GUARDED_BY(mutex_);  // The first is under way.
  Strings warnings_ DAVIT_GUARDED_BY(mutex_);
  bool closing_ DAVIT_GUARDED_BY(mutex_) = false;
  std::jthread thread_;
};

}  // namespace davit::ckpt
