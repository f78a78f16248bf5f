#pragma once

#include "common/mutex.h"
#include "common/periodic_thread.h"
#include "daemon/clock_guard.h"
#include "daemon/domain.h"
#include "daemon/fpga/catalog.h"
#include "daemon/fpga/operations.h"
#include "daemon/settings.h"
#include "daemon/slurm/feature_keeper.h"
#include "daemon/slurm/snapshot_keeper.h"

namespace davit::manager {

// Compares what should be with what Slurm shows, and repairs the difference. Thread-safe.
class Reconciler {
 public:
  struct View {
    std::shared_ptr<const SlurmNodes> nodes = std::make_shared<SlurmNodes>();
    std::string problem = "Slurm has not answered yet";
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
  Result<> write_snapshot() { return snapshot_.write_anew(); }
  // Has the next housekeeping tell the agents and davit.lua of a change to the catalog.
  void announce_catalog_soon() { catalog_changed_ = true; }
  // Takes that back, and returns whether it was due.
  bool take_announcement() { return catalog_changed_.exchange(false); }
  View view() const { return view_.get(); }
  SiteRules::Values site_rules() const { return site_rules_.get(); }

 private:
  bool is_pass_due();
  Result<> reconcile();
  Result<> repair_drains(std::span<const NodeDrain> drains, SlurmNodes& slurm);
  Result<> tend_jobs(const SlurmNodes& slurm);
  Result<> move_jobs_off_failed_versions(std::span<const batch::Job> jobs);
  Result<> release_jobs(std::span<const batch::Job> jobs, const SlurmNodes& slurm);
  void drop_failed_preferences(std::span<const batch::Job> jobs, bool in_order);

  Database& database_;
  NodeRegistry& registry_;
  Catalog& catalog_;
  Operations& operations_;
  batch::BatchSystem& batch_;
  const Shared<Settings>& settings_;
  const Clock& clock_;
  Shared<View> view_;
  SiteRules site_rules_{database_, batch_};
  SnapshotKeeper snapshot_;
  std::atomic<bool> catalog_changed_ = false;
  std::atomic<bool> pass_wanted_ = false;

  Mutex mutex_;
  Condition pass_ended_;
  std::uint64_t passes_started_ DAVIT_GUARDED_BY(mutex_) = 0;
  std::uint64_t passes_ended_ DAVIT_GUARDED_BY(mutex_) = 0;

  FeatureKeeper features_{registry_, catalog_, batch_, settings_, clock_};
  std::shared_ptr<const SlurmNodes> last_seen_ = View().nodes;
  std::set<JobId> released_;
  Instant next_job_poll_;
  std::size_t polls_to_skip_ = 0;
  bool owes_confirmation_ = false;  // To davit.lua, which holds new jobs until then.
  log::Outage slurm_outage_{"reconciling with Slurm"};
  PeriodicThread slurm_worker_;

  // A thread of its own, because a dead slurmctld stalls the other for many seconds.
  ClockGuard clock_guard_{clock_};
  Instant next_collection_;
  log::Outage house_outage_{"housekeeping"};
  PeriodicThread house_worker_;
};

}  // namespace davit::manager
