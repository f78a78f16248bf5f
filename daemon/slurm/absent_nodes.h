// The features of nodes that sleep or are off. Slurm forgets them when it is reconfigured, and
// would then refuse the jobs that ought to wait for such a node, or wake it. Nothing here has an
// effect.
#pragma once

#include "daemon/fpga/zones.h"
#include "daemon/slurm/repair_policy.h"

namespace davit::manager {

// One call to Slurm.
struct FeatureRepair {
  Strings nodes;  // Alike in the site's features too.
  batch::Offer offer;
};

// For nodes whose agent is down: what it would offer, by the cards that it last reported.
std::vector<FeatureRepair> plan_feature_repairs(std::span<const Node> nodes,
                                                const SlurmNodes& slurm,
                                                std::span<const Firmware> catalog,
                                                const Zones& zones);

}  // namespace davit::manager
