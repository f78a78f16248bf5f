#pragma once

#include <functional>

#include "batch/batch_system.h"

namespace davit::batch {

// Reads a constraint as Slurm does: from left to right, with groups in ( ) and [ ].
bool meets(std::string_view constraint, const std::function<bool(const std::string&)>& has);

// Whether the job could run on the node if that had the right firmware. It looks at partitions,
// node lists, the site's features, processors, memory and other generic resources.
bool fits_but_for_firmware(const Job& job, const Node& node);

}  // namespace davit::batch
