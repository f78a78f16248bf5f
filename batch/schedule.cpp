#include "batch/schedule.h"

namespace davit::batch {
namespace {

bool admits(const Partition::Access& access, const std::string& name) {
  return access.allowed.empty() ? !contains(access.denied, name) : contains(access.allowed, name);
}

bool takes(const Partition& partition, const Job& job) {
  const std::uint32_t nodes = std::max(job.node_count, 1U);
  const bool in_time =
      !partition.longest || !job.time_limit || *job.time_limit <= *partition.longest;
  // A QOS may lift a partition's limits. Slurm has then let a job for that one partition pass.
  const bool judged = job.partition == partition.name && job.judged && !job.qos.empty();
  return partition.up &&
         (judged || (in_time && nodes >= partition.least_nodes && nodes <= partition.most_nodes &&
                     admits(partition.accounts, job.account) && admits(partition.qos, job.qos)));
}

// A reboot harms a reservation of a few cores as it does one of the whole node.
bool reservations_allow(const Job& job, const std::string& node, const Schedule& schedule,
                        WallTime from, WallTime until) {
  const Strings named = split(job.reservation, ",");
  bool has_place = named.empty();
  for (const Reservation& reservation : schedule.reservations) {
    const bool covers = reservation.nodes.contains(node);
    if (contains(named, reservation.name)) {
      const bool active = reservation.start <= from && from < reservation.end;
      has_place =
          has_place || reservation.flexible || (active && (covers || reservation.nodes.empty()));
    } else if (covers && reservation.start < until && reservation.end > from) {
      return false;
    }
  }
  return has_place;
}

}  // namespace

bool may_start(const Job& job, const std::string& node, const Schedule& schedule, WallTime from,
               WallTime until) {
  if (job.over_a_limit) return false;
  const Strings named = split(job.partition, ",");
  return std::ranges::any_of(schedule.partitions, [&](const Partition& partition) {
    return contains(named, partition.name) && partition.nodes.contains(node) &&
           takes(partition, job) &&
           reservations_allow(job, node, schedule, from, until + partition.time_limit_of(job));
  });
}

}  // namespace davit::batch
