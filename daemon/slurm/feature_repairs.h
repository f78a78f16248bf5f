// The features that the manager writes in place of the agents. Slurm forgets them all when it is
// reconfigured, and would then refuse the jobs that ought to wait for a node, or wake it. Nothing
// here has an effect.
#pragma once

#include "daemon/settings.h"
#include "daemon/slurm/repair_policy.h"

namespace davit::manager {

// One call to Slurm.
struct FeatureRepair {
  Strings nodes;  // Alike in the site's features too.
  batch::Offer offer;
};

// Whether Slurm shows none of the features that the node's agent has written.
bool has_lost_features(const Node& node, const SlurmNodes& slurm);
// For such nodes: what their agents last wrote. Where that would take many calls, it leaves out
// what the cards hold, which only steers jobs.
std::vector<FeatureRepair> plan_feature_restoration(std::span<const Node> nodes,
                                                    const SlurmNodes& slurm);
// Whether that is all that Slurm lacks of the node's offer.
bool lacks_only_loaded_firmware(const Node& node, const SlurmNodes& slurm);
// For such nodes: a few calls that complete the features of as many as possible.
std::vector<FeatureRepair> plan_feature_completion(std::span<const Node> nodes,
                                                   const SlurmNodes& slurm);

// For nodes whose agent is down: what it would offer, by the cards that it last reported.
std::vector<FeatureRepair> plan_feature_repairs(std::span<const Node> nodes,
                                                const SlurmNodes& slurm,
                                                std::span<const Firmware> catalog,
                                                const Settings& settings);

// The node as it will probably report, for one that has cards in Slurm but has never booted. Its
// cards get the shell that others of their board have, or else one that the site has named.
Node presume_node(const batch::Node& shown, std::span<const fpga::Shell> likely_shells);
// The likeliest first.
std::vector<fpga::Shell> likely_shells(std::span<const Node> nodes, const Zones& zones,
                                       std::span<const Firmware> catalog);

}  // namespace davit::manager
