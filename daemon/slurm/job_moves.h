// Gives queued jobs that named no version another one of their firmware.
#pragma once

#include "daemon/nodes/node_registry.h"
#include "daemon/settings.h"
#include "daemon/slurm/repair_policy.h"

namespace davit::manager {

// Those that cards have, and those that a job could cause to be flashed.
std::vector<fpga::Shell> shells_within_reach(const NodeRegistry& registry, const Zones& zones);

struct JobMove {
  JobId job{};
  uid_t user = 0;
  FirmwareId from;
  FirmwareId to;
  Result<std::string> admin_comment;  // With the new pin, or why `to` cannot serve the job.
};

// From all the other versions.
std::vector<JobMove> moves_to(const Firmware& to, std::span<const batch::Job> jobs,
                              std::span<const fpga::Shell> shells);
// From each version that failed its first load on the job's board, to the current one.
std::vector<JobMove> moves_off_failed_versions(std::span<const Firmware> catalog,
                                               std::span<const batch::Job> jobs,
                                               std::span<const fpga::Shell> shells);

// Records an event for each job that it moves, and returns why the others stay.
Strings move_jobs(batch::BatchSystem& batch, Database& database, std::span<const JobMove> moves);

}  // namespace davit::manager
