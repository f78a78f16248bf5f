#pragma once

#include <memory>

#include "batch/batch_system.h"

namespace davit::batch {

// A workstation without a batch system. A job is a process, and its id is the process's.
std::unique_ptr<BatchSystem> open_lone_host();

}  // namespace davit::batch
