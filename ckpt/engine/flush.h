// Between a cache and the prefix. All of these are collective.
#pragma once

#include "ckpt/engine/transport.h"
#include "ckpt/store/prefix.h"

namespace davit::ckpt {

struct CopyGroup {
  std::vector<int> process_of;  // For each rank, the process that copies its files.
  int width = 0;                // How many processes do so at once.

  static auto fields(auto& self) { return std::tie(self.process_of, self.width); }
};

// Nothing that was in the prefix is touched until the whole dataset is there and committed.
// Fails with `invalid` if the cache's copy is damaged.
Result<> flush(Transport& transport, const CopyGroup& copiers, const Copier& copier,
               const DatasetFolder& cache, const Prefix& prefix, const Dataset& dataset);

// The end of a flush, for data that is in the prefix already. `mine` is in the order of ranks.
Result<> commit_parts(Transport& transport, const CopyGroup& copiers, const Prefix& prefix,
                      const Dataset& dataset, const std::vector<StoredPart>& mine);

// Leaves files and records in the cache. Fails with `invalid` if the prefix's copy is damaged.
Result<> fetch(Transport& transport, const CopyGroup& copiers, const Copier& copier,
               const Prefix& prefix, const DatasetFolder& cache, const Dataset& dataset);

}  // namespace davit::ckpt
