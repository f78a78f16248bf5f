// The rules of Slurm that keep a job off a node, and that it does not apply to a job whose
// constraint no node meets yet. Nothing here has an effect.
#pragma once

#include "batch/batch_system.h"

namespace davit::batch {

// Whether its limits, the partitions and the reservations would let the job start on the node, at
// any time from `from` to `until`.
bool may_start(const Job& job, const std::string& node, const Schedule& schedule, WallTime from,
               WallTime until);

}  // namespace davit::batch
