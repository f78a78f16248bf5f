#pragma once

#include <memory>

#include "batch/batch_system.h"
#include "common/os/files.h"

namespace davit::batch {

// Any batch system, through a site's program. docs/without-slurm.md has its verbs.
Result<std::unique_ptr<BatchSystem>> open_script(const Path& script);

}  // namespace davit::batch
