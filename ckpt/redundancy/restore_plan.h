// Decides how a dataset is made whole from what is left of it. Every process gets the same plan.
#pragma once

#include "ckpt/redundancy/encoder.h"

namespace davit::ckpt {

// A good record that a process has found in its cache, and the state of what it describes.
struct FoundPart {
  int part = 0;
  int process = 0;
  std::uint64_t size = 0;
  bool data_good = false;
  bool parity_good = false;
  Set set;
  std::vector<int> copies;

  static auto fields(auto& self) {
    return std::tie(self.part, self.process, self.size, self.data_good, self.parity_good, self.set,
                    self.copies);
  }
};

// Where things are, and where they are wanted.
struct Placement {
  std::vector<int> keeper_of;   // For each process, the lowest one that sees the same cache.
  std::vector<int> process_of;  // For each rank, the process that wants its files.
};

struct RestorePlan {
  // A rank whose files have to be made in its cache, and the process that can describe them.
  struct Delivery {
    int rank = 0;
    int described_by = 0;
    bool rebuilt = false;
  };
  std::vector<Delivery> deliveries;
  std::vector<std::vector<CodingPlan>> batches;  // To be run in turn, which bounds the memory.
};

// Fails with `invalid` if some rank's data is beyond repair.
Result<RestorePlan> plan_restore(const Placement& placement,
                                 const std::vector<FoundPart>& holdings);

}  // namespace davit::ckpt
