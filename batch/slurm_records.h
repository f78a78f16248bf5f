// libslurm's records, as Davit's.
#pragma once

#include <slurm/slurm.h>

#include "batch/batch_system.h"

namespace davit::batch {

// Above what Slurm's own plugins give.
inline constexpr std::uint32_t kTopPriority = NO_VAL - 1;

std::string text_of(const char* text);
Strings nodes_in(const char* hostlist);

Job to_job(const slurm_job_info_t& info);
// With what it has on that node.
Job to_job_on(const slurm_job_info_t& info, const std::string& node);
Offer offer_shown(const node_info_t& info);
Partition to_partition(const partition_info_t& info);
Reservation to_reservation(const reserve_info_t& info);
// A job's comment without the mark of davit.lua's hold.
std::string without_hold_mark(const std::string& comment);
Node to_node(const node_info_t& info);

// Backfill and each edit wipe a waiting job's reason, so a single listing may never show that the
// scheduler has found nothing against it. This tells from one listing to the next.
class VerdictMemory {
 public:
  // The relevant jobs of a listing.
  std::vector<Job> read(std::span<const slurm_job_info_t> listing);

 private:
  struct Verdict {
    std::time_t evaluated_at = 0;
    bool judged = false;
  };
  std::map<JobId, Verdict> last_;
};

}  // namespace davit::batch
