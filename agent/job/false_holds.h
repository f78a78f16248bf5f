#pragma once

#include "batch/batch_system.h"
#include "common/mutex.h"
#include "common/periodic_thread.h"

namespace davit::agent {

// A killed slurmctld can forget that it started a job, and have it, or a new job with its id, held
// for want of Davit's features. When the old prolog reports its end, Slurm drops that cause, and
// the hold looks like an administrator's. Only the node that ran the prolog can tell. Thread-safe.
class FalseHolds {
 public:
  FalseHolds(batch::BatchSystem& batch, const Clock& clock) : batch_(batch), clock_(clock) {}

  // Repeats `step`, which releases the watched jobs that have such a hold.
  void start();
  Duration step();
  // For a run whose prolog was here, and that Slurm may have forgotten.
  void watch(JobId id, std::uint32_t run);

 private:
  struct Watch {
    std::uint32_t run = 0;
    Instant until;
  };

  // Returns whether the job needs no more watching.
  bool settle(JobId id, std::uint32_t run);

  batch::BatchSystem& batch_;
  const Clock& clock_;
  Mutex mutex_;
  std::map<JobId, Watch> watched_ DAVIT_GUARDED_BY(mutex_);
  PeriodicThread thread_;
};

}  // namespace davit::agent
