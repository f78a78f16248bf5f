#pragma once

#include <memory>

#include "batch/batch_system.h"
#include "common/os/files.h"

namespace davit::batch {

// An empty `slurm_conf` stands for `find_slurm_conf()`, which afterwards gives the one in use.
// libslurm keeps its configuration in globals, so call this once in a process.
Result<std::unique_ptr<BatchSystem>> open_slurm(Path slurm_conf);

}  // namespace davit::batch
