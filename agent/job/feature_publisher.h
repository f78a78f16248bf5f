#pragma once

#include "agent/fpga/images/catalog.h"
#include "agent/settings.h"
#include "agent/state/domain_status.h"
#include "agent/state/node_store.h"
#include "batch/batch_system.h"
#include "common/mutex.h"

namespace davit::agent {

// Keeps the node's features and card count true in Slurm. Thread-safe.
class FeaturePublisher {
 public:
  struct Status {
    batch::Offer published;
    std::string problem;
    std::uint64_t revision = 0;  // Of the last directive that it has acted on.
  };

  FeaturePublisher(NodeStore& store, const Catalog& catalog, const DomainStatus& statuses,
                   batch::BatchSystem& batch, const Shared<Settings>& settings);

  void start(std::function<void()> on_published);

  // Writes again even if nothing changed, since Slurm may have forgotten.
  void rewrite();
  void rewrite_for(std::uint64_t revision);
  // Returns when Slurm has the present state, or has failed to take it.
  void flush();
  // The same, but it leaves it to the manager to notice that Slurm has forgotten.
  void flush_changes();
  // The manager notices when Slurm forgets. Without it, the node has to look for itself.
  void set_watched(bool watched);

  Status status() const { return status_.get(); }
  // As last seen.
  WallTime controller_started_at() const { return controller_started_at_; }
  // Whether Slurm is known to have no cards here that it could give to a job.
  bool without_cards() const { return without_cards_; }

 private:
  Duration step();
  batch::Offer offer_at(WallTime time) const;
  bool slurm_forgot() DAVIT_REQUIRES(writing_);
  void confirm_without_manager() DAVIT_REQUIRES(writing_);
  void write(const batch::Offer& offer) DAVIT_REQUIRES(writing_);
  void ask_controller();

  NodeStore& store_;
  const Catalog& catalog_;
  const DomainStatus& statuses_;
  batch::BatchSystem& batch_;
  const Shared<Settings>& settings_;
  const std::string node_;
  std::function<void()> on_published_;

  std::atomic<bool> rewrite_wanted_{true};
  std::atomic<bool> watched_{false};
  std::atomic<bool> without_cards_{false};
  std::atomic<std::uint64_t> wanted_revision_{0};
  std::atomic<WallTime> controller_started_at_;
  Shared<Status> status_;

  Mutex writing_;
  std::optional<batch::Offer> written_ DAVIT_GUARDED_BY(writing_);
  std::int64_t slurmd_started_at_ DAVIT_GUARDED_BY(writing_) = 0;
  Instant next_rewrite_ DAVIT_GUARDED_BY(writing_);
  log::Outage outage_{"publishing to Slurm"};
  PeriodicThread thread_;
};

}  // namespace davit::agent
