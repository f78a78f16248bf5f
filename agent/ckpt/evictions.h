#pragma once

#include "agent/domain.h"
#include "common/periodic_thread.h"

namespace davit::agent::checkpoints {

// What a drain does to a job that takes no checkpoints through Davit. Thread-safe.
class Evictions {
 public:
  explicit Evictions(DomainContext context) : context_(std::move(context)) {}
  // Takes up the requeues that were stored.
  Result<> start();

  // Sends the job's own signal, or else `usual_signal`. Gives its name, if there was one.
  Result<std::string> evict(JobId job, std::uint32_t run, const std::string& usual_signal,
                            std::optional<WallTime> requeue_at);

 private:
  Path folder() const { return context_.state_dir / "evictions"; }
  Result<std::string> signal_of(JobId job) const;
  // Returns how long until the next.
  Duration requeue_due() const;
  void report(JobId job, const std::string& message) const;

  DomainContext context_;
  PeriodicThread thread_;
};

}  // namespace davit::agent::checkpoints
