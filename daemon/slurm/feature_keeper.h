#pragma once

#include "daemon/fpga/catalog.h"
#include "daemon/nodes/node_registry.h"
#include "daemon/slurm/feature_repairs.h"

namespace davit::manager {

// Sees to it that Slurm has each node's features and card count. It writes features itself for
// nodes without an agent and for many at once, and asks the agents for the rest. For one thread.
class FeatureKeeper {
 public:
  FeatureKeeper(NodeRegistry& registry, Catalog& catalog, batch::BatchSystem& batch,
                const Shared<Settings>& settings, const Clock& clock)
      : registry_(registry), catalog_(catalog), batch_(batch), settings_(settings), clock_(clock) {}

  enum class Losses { none, restored, awaiting_agents };
  // `slurm` gets the features that it writes. Returns what has become of those that Slurm had lost.
  Result<Losses> keep(SlurmNodes& slurm, const SlurmNodes& before);
  // The nodes with cards that are away and have never reported.
  const std::vector<Node>& presumed() const { return presumed_; }

 private:
  Result<Losses> restore_lost(SlurmNodes& slurm);
  Result<> complete_restored(SlurmNodes& slurm, bool may_write);
  Result<> presume_unknown(SlurmNodes& slurm, bool anew);
  Result<> stand_in_for_absent_agents(SlurmNodes& slurm, const SlurmNodes& before, bool all);
  void ask_agents(const SlurmNodes& slurm, const SlurmNodes& before);
  Result<> write(const FeatureRepair& repair, SlurmNodes& slurm);

  NodeRegistry& registry_;
  Catalog& catalog_;
  batch::BatchSystem& batch_;
  const Shared<Settings>& settings_;
  const Clock& clock_;

  std::vector<Node> presumed_;
  std::set<std::string> incomplete_;  // Restored but for what their cards hold.
  std::map<std::string, Instant> asked_at_;
  std::optional<Instant> awaiting_since_;
  std::uint64_t generation_ = 0;
  Instant next_full_look_;
};

}  // namespace davit::manager
