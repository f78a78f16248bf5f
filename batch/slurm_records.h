// libslurm's records, as Davit's.
#pragma once

#include <slurm/slurm.h>

#include "batch/batch_system.h"

namespace davit::batch {

// Above what Slurm's own plugins give.
inline constexpr std::uint32_t kTopPriority = NO_VAL - 1;

std::string text_of(const char* text);
Strings nodes_in(const char* hostlist);

// It runs, or asks something of Davit.
bool is_relevant(const slurm_job_info_t& info);
Job to_job(const slurm_job_info_t& info);
// With what it has on that node.
Job to_job_on(const slurm_job_info_t& info, const std::string& node);
Offer offer_shown(const node_info_t& info);
Partition to_partition(const partition_info_t& info);
Reservation to_reservation(const reserve_info_t& info);
// A job's comment without the mark of davit.lua's hold.
std::string without_hold_mark(const std::string& comment);
Node to_node(const node_info_t& info);

}  // namespace davit::batch
