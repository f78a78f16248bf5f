#include "ckpt/worker/flush_queue.h"

namespace davit::ckpt {

FlushQueue::FlushQueue(Transport& links, const EngineConfig& config)
    : engine_(links, config, DatasetFolder::Parity::remove), thread_([this] { run(); }) {}

FlushQueue::~FlushQueue() {
  const MutexLock lock(mutex_);
  closing_ = true;
  changed_.notify_all();
}

void FlushQueue::add(Job job, const Cached& cached) {
  const MutexLock lock(mutex_);
  jobs_.emplace_back(job, cached);
  changed_.notify_all();
}

bool FlushQueue::has(DatasetKey key) {
  const MutexLock lock(mutex_);
  return std::ranges::any_of(jobs_, [&](const auto& job) { return job.second.dataset.key == key; });
}

Strings FlushQueue::await(int backlog) {
  MutexLock lock(mutex_);
  changed_.wait(lock, [&]() DAVIT_REQUIRES(mutex_) {
    const auto flushes = std::ranges::count(jobs_, Job::flush, &std::pair<Job, Cached>::first);
    return backlog == 0 ? jobs_.empty() : flushes <= backlog;
  });
  return std::exchange(warnings_, {});
}

void FlushQueue::run() {
  MutexLock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&]() DAVIT_REQUIRES(mutex_) { return closing_ || !jobs_.empty(); });
    if (jobs_.empty()) return;
    const auto [job, cached] = jobs_.front();
    lock.unlock();
    const Result<> done = job == Job::flush ? engine_.flush(cached) : engine_.retire({cached});
    lock.lock();
    if (!done && job == Job::flush) {
      warnings_.push_back(
          fmt::format("cannot flush {}: {}", cached.dataset.name, done.error().message));
    }
    jobs_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace davit::ckpt
