// Slurm holds a job to its limits on trackable resources (TRES) only once some node has the job's
// features, and has no call that would do so earlier. So these few rules are copied, for jobs that
// wait for a shell. The limits and their use are slurmctld's own.
#pragma once

#include <slurm/slurm.h>

#include "batch/batch_system.h"

namespace davit::batch {

// The first limit that keeps the job from starting in the partition, or nothing. `safe` is that
// word of AccountingStorageEnforce.
// `beside` lists what the jobs that must start with it ask for, as in cpu=1,gres/fpga=2,cpu=4.
std::string exceeded_quota(const assoc_mgr_info_msg_t& accounting, const Job& job,
                           const std::string& beside, const Partition& partition, bool safe);

}  // namespace davit::batch
