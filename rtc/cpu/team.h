#pragma once

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

#include "rtc/core/model.h"
#include "rtc/core/waiting.h"

namespace davit::rtc {

struct ThreadOptions {
  int threads = 1;  // The caller is the first of them.
  // Runs once on each of the others, before any work, with its number.
  std::function<void(int)> enlist;
};

// Threads that do one piece of work together, and meet through spinning alone.
class Team {
 public:
  Team(const ThreadOptions& thread_options, Nanoseconds patience)
      : size_(thread_options.threads), patience_(patience) {
    for (int member = 1; member < size_; ++member) {
      threads_.emplace_back([this, member, enlist = thread_options.enlist] {
        if (enlist) enlist(member);
        meet();
        for (meet(); call_ != nullptr; meet()) {
          call_(work_, {member, size_});
          meet();
        }
      });
    }
    meet();
  }
  Team(const Team&) = delete;
  ~Team() {
    call_ = nullptr;
    meet();
  }

  // Returns when `work(Shard)` has returned on every thread.
  template <class Work>
  void run(const Work& work) {
    work_ = &work;
    call_ = [](const void* erased, Shard part) { (*static_cast<const Work*>(erased))(part); };
    meet();
    work(Shard{0, size_});
    meet();
  }

  // A barrier for all threads, which `work` may use too.
  void meet() {
    if (size_ == 1) return;
    const std::uint64_t all = (arrivals_.fetch_add(1) / size_ + 1) * size_;
    for (Backoff backoff(patience_); arrivals_.load(std::memory_order_acquire) < all;) {
      backoff.pause();
    }
  }

 private:
  alignas(64) std::atomic<std::uint64_t> arrivals_ = 0;
  const void* work_ = nullptr;
  void (*call_)(const void*, Shard) = nullptr;
  int size_;
  Nanoseconds patience_;
  std::vector<std::jthread> threads_;
};

}  // namespace davit::rtc
