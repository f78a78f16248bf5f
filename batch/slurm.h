#pragma once

#include <memory>

#include "batch/batch_system.h"
#include "common/os/files.h"

namespace davit::batch {

// An empty `slurm_conf` is looked for where Slurm's own commands look. libslurm keeps its
// configuration in globals, so call this once in a process.
Result<std::unique_ptr<BatchSystem>> open_slurm(Path slurm_conf);

// The one that `open_slurm` has opened, or else would find.
Path find_slurm_conf();

}  // namespace davit::batch
