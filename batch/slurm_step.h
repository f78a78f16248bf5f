// What the plugin must know of a step, and Slurm does not tell it. This is linked into the plugin,
// where it uses the libslurm that slurmstepd has loaded.
#pragma once

#include "common/model/launch_files.h"

namespace davit::batch {

enum class StepKind { srun, script, ssh, other };
StepKind kind_of(StepId id);

// Asks slurmctld for the step's lists of resources. Nothing if it does not show the step.
Result<std::optional<Strings>> resources_of_step(StepId id);

// Does nothing to a job that is no longer running.
Result<> requeue_job_of(StepId id);

}  // namespace davit::batch
