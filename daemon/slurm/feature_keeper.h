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

  // `slurm` gets the features that it writes. Returns whether any agent's had been lost.
  Result<bool> keep(SlurmNodes& slurm, const SlurmNodes& before);
  // The nodes with cards that are away and have never reported.
  const std::vector<Node>& presumed() const { return presumed_; }

 private:
  Result<bool> restore_lost(SlurmNodes& slurm);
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
  std::uint64_t generation_ = 0;
  Instant next_full_look_;
};

}  // namespace davit::manager
