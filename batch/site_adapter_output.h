// The lines that a site's batch script prints. docs/without-slurm.md has their keys.
#pragma once

#include "batch/batch_system.h"

namespace davit::batch {

Result<Job> parse_job_line(std::string_view line, const std::string& node);
Node parse_node_line(std::string_view line);

}  // namespace davit::batch
