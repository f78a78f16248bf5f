#pragma once

#include "agent/fpga/card_context.h"
#include "batch/batch_system.h"
#include "common/ipc/agent_methods.h"
#include "common/mutex.h"

namespace davit::agent {

// Tells a job what befalls its cards, and sees to it that a job whose card tripped or vanished does
// not end as COMPLETED. A batch job may have work on other cards, so it fails only when its script
// ends. An interactive job has no such moment, and is ended at once. Thread-safe.
class TroubleReporter {
 public:
  TroubleReporter(const CardContext& context, batch::BatchSystem& batch);

  void start();
  // One look at all leased cards. Returns how long to pause before the next.
  Duration step();
  local::StepEndResponse step_ends(const local::StepEndRequest& request);

 private:
  void await_late_trips(JobId job) const;
  // Notes what is new on the job's cards, and returns a sentence for each.
  Strings find_news(JobId job) DAVIT_REQUIRES(mutex_);
  Strings troubles_of(const fpga::Card& card) const;
  // Why the job's results cannot be trusted, as far as this node knows.
  std::optional<std::string> damage_to(JobId job) const;
  Result<> tell_slurm(JobId id, bool completes) DAVIT_REQUIRES(mutex_);

  const CardContext context_;
  batch::BatchSystem& batch_;
  const std::string node_;
  const RunDir run_dir_;
  Mutex mutex_;
  std::set<JobId> untold_ DAVIT_GUARDED_BY(mutex_);  // Slurm has yet to hear of their damage.
  PeriodicThread thread_;
};

}  // namespace davit::agent
