#pragma once

#include "ckpt/redundancy/restore_plan.h"
#include "ckpt/store/dataset_folder.h"

namespace davit::ckpt {

enum class CheckLevel {
  every_block,
  sizes,  // For files that were checked as they were copied. What a rebuild reads is still checked.
};

struct Restored {
  // Of this process's ranks. One whose parity is not good and here names no set.
  std::vector<Record> records;
  std::vector<int> inspected;  // The parts that this process looked at in its cache.
  int rebuilt = 0;             // Ranks, in all processes.
};

// Collective. Brings each rank's files to its process's cache, by moving or rebuilding them. It
// removes nothing. It fails with `invalid` if too much is lost, and otherwise if it cannot write.
Result<Restored> restore(Transport& transport, const Placement& placement,
                         const DatasetFolder& folder, const Dataset& dataset,
                         CheckLevel check_level);

}  // namespace davit::ckpt
