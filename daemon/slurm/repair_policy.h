// What the manager should do about what it sees. Nothing here has an effect.
#pragma once

#include <span>

#include "batch/request.h"
#include "daemon/nodes/model.h"

namespace davit::manager {

using SlurmNodes = std::map<std::string, batch::Node>;

// Whether the node's agent should write to Slurm again: it shows something else than the agent
// wrote, or something has happened since `before` that can undo a count without showing.
bool should_republish(const Node& node, const SlurmNodes& slurm, const SlurmNodes& before);

// Also while its agent is down.
bool only_observes(const Node& node);
// The nodes where Slurm counts cards that no agent would lease. Jobs must be kept off them.
// `observing` has every node that an agent has reported for.
Strings unmanaged_nodes(const std::map<std::string, bool>& observing, const SlurmNodes& slurm);

struct DrainRepair {
  enum class Kind { drain, undrain, forget };
  Kind kind = Kind::drain;
  std::string node;
  std::string reason;
  bool operator==(const DrainRepair&) const = default;
};

// Never touches a drain whose reason is somebody else's.
std::vector<DrainRepair> plan_drain_repairs(std::span<const NodeDrain> drains,
                                            const SlurmNodes& slurm);
// Whether `davit node drain` wrote it.
bool is_own_reason(std::string_view slurm_reason);
std::string slurm_reason_for(const NodeDrain& drain);

// Nothing if it has none, or one that cannot be read.
std::optional<batch::Request> request_of(const batch::Job& job);

// The jobs that Slurm held for want of cards or features that are now there, and those that
// davit.lua held. Slurm holds these anew for as long as no node serves them.
std::vector<JobId> jobs_to_release(std::span<const batch::Job> jobs, const SlurmNodes& slurm);

// In a queue that is first come, first served, the priority that puts each of `released` back in
// its place: that of the next younger job, which loses a tie. One that is last anyway needs none.
std::map<JobId, std::uint32_t> former_priorities(std::span<const batch::Job> jobs,
                                                 std::span<const JobId> released);

// The jobs that have not ended and were given this version.
std::vector<JobId> jobs_using(std::span<const batch::Job> jobs, const FirmwareId& firmware);

}  // namespace davit::manager
