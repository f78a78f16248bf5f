#pragma once

#include "ckpt/redundancy/erasure.h"
#include "ckpt/store/dataset_folder.h"

namespace davit::ckpt {

// Collective. Gives every part its checksums and its parity. `records` are those of the ranks that
// `arrangement` puts at this process; one that already names the right set keeps its parity.
// Whatever happens, the data is left as it was.
Result<> protect(Transport& transport, const Arrangement& arrangement, const DatasetFolder& folder,
                 const Dataset& dataset, std::vector<Record> records);

}  // namespace davit::ckpt
