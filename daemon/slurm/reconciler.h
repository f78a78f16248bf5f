#pragma once

#include "common/mutex.h"
#include "common/os/accounts.h"
#include "common/periodic_thread.h"
#include "daemon/clock_guard.h"
#include "daemon/domain.h"
#include "daemon/fpga/catalog.h"
#include "daemon/fpga/operations.h"
#include "daemon/settings.h"
#include "daemon/slurm/repair_policy.h"
#include "daemon/slurm/site_rules.h"

namespace davit::manager {

// Compares what should be with what Slurm shows, and repairs the difference. Thread-safe.
class Reconciler {
 public:
  struct View {
    std::shared_ptr<const SlurmNodes> nodes = std::make_shared<SlurmNodes>();
    std::string problem = "not asked yet";
  };

  Reconciler(Database& database, NodeRegistry& registry, Catalog& catalog, Operations& operations,
             batch::BatchSystem& batch, const Shared<Settings>& settings, const Domains& domains,
             const Clock& clock);

  // Repeats these two, each on a thread of its own. They return how long to pause.
  void start();
  Duration poll_slurm();
  Duration housekeep();

  // Waits for a whole pass that starts after this call.
  Result<> reconcile_now(Instant deadline);
  // Works it out anew.
  Result<> write_snapshot();
  View view() const { return view_.get(); }
  SiteRules::Values site_rules() const { return site_rules_.get(); }

 private:
  Result<> keep_snapshot();
  std::string limit_lines(std::span<const Firmware> catalog) DAVIT_REQUIRES(snapshot_mutex_);

  Result<> reconcile();
  void note_unmanaged(const SlurmNodes& slurm);
  void republish(const SlurmNodes& slurm, const SlurmNodes& before);
  Result<> repair_drains(std::span<const NodeDrain> drains, SlurmNodes& slurm);
  Result<> stand_in_for_absent_agents(const SlurmNodes& slurm);
  Result<> release_jobs(const SlurmNodes& slurm);
  void drop_failed_preferences(std::span<const batch::Job> jobs, bool in_order);

  Database& database_;
  NodeRegistry& registry_;
  Catalog& catalog_;
  Operations& operations_;
  batch::BatchSystem& batch_;
  const Shared<Settings>& settings_;
  const Domains& domains_;
  const Clock& clock_;
  Shared<View> view_;
  SiteRules site_rules_{database_, batch_};

  Mutex mutex_;
  Condition pass_ended_;
  std::uint64_t passes_started_ DAVIT_GUARDED_BY(mutex_) = 0;
  std::uint64_t passes_ended_ DAVIT_GUARDED_BY(mutex_) = 0;

  Mutex snapshot_mutex_;
  std::string snapshot_ DAVIT_GUARDED_BY(snapshot_mutex_);
  Strings unmanaged_ DAVIT_GUARDED_BY(snapshot_mutex_);  // It outlasts an outage of Slurm.
  std::uint64_t snapshot_generation_ DAVIT_GUARDED_BY(snapshot_mutex_) = 0;
  Instant snapshot_expires_ DAVIT_GUARDED_BY(snapshot_mutex_);
  std::map<std::string, Group> groups_ DAVIT_GUARDED_BY(snapshot_mutex_);
  Instant groups_expire_ DAVIT_GUARDED_BY(snapshot_mutex_);

  std::shared_ptr<const SlurmNodes> last_seen_ = View().nodes;
  std::map<std::string, Instant> republished_at_;
  std::set<JobId> released_;
  Instant next_job_poll_;
  std::uint64_t absent_generation_ = 0;
  log::Outage slurm_outage_{"reconciling with Slurm"};
  PeriodicThread slurm_worker_;

  // A thread of its own, because a dead slurmctld stalls the other for many seconds.
  ClockGuard clock_guard_{clock_};
  Instant next_collection_;
  log::Outage house_outage_{"housekeeping"};
  PeriodicThread house_worker_;
};

}  // namespace davit::manager
