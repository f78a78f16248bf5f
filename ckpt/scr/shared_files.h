// Files that several ranks route. Here each process is one rank, and `keeper_of` tells which of
// them see the same cache.
#pragma once

#include "ckpt/engine/transport.h"
#include "ckpt/scr/routing.h"
#include "ckpt/store/dataset_folder.h"

namespace davit::ckpt {

// Collective. Makes this rank's part from the files that it routed. A
// shared file goes to the lowest of its ranks. If those are in several caches, each of which has
// the bytes that its own ranks wrote, the lowest one's file first gets them all.
Result<Part> claim_files(Transport& transport, const std::vector<int>& keeper_of,
                         const Locator& locate, const Strings& names);

// Collective. Puts a copy of each shared file into every cache where a rank wants it.
Result<> lend_files(Transport& transport, const std::vector<int>& keeper_of,
                    const DatasetFolder& folder, const Part& part);

}  // namespace davit::ckpt
