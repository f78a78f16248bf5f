#include "daemon/slurm/repair_policy.h"

#include "batch/constraint.h"
#include "common/model/observing.h"
#include "daemon/fpga/shells/change.h"

namespace davit::manager {
namespace {

constexpr std::string_view kReasonPrefix = "davit: ";

bool can_serve(const batch::Offer& offer, const batch::Job& job, const batch::Request& request) {
  const auto cards = offer.cards.find(request.board);
  const auto has = [&](const std::string& feature) {
    return batch::own_features(feature).empty() || offer.features.contains(feature);
  };
  return (request.cards == 0 || (cards != offer.cards.end() && cards->second >= request.cards)) &&
         batch::meets(job.constraint, has) &&
         (request.firmware.name.empty() || has(batch::can_run_feature(request.firmware)));
}

bool has_enough_nodes(const batch::Job& job, const batch::Request& request,
                      const SlurmNodes& slurm) {
  std::uint32_t missing = std::max(job.node_count, 1U);
  return std::ranges::any_of(slurm, [&](const auto& node) {
    return can_serve(node.second.offer, job, request) && --missing == 0;
  });
}

}  // namespace

std::optional<batch::Request> request_of(const batch::Job& job) {
  const auto pinned = batch::parse_request(job.admin_comment).value_or(std::nullopt);
  const auto wished = batch::request_for(job.card_request);
  return pinned || !wished || wished->cards == 0 ? pinned : *wished;
}

bool should_republish(const Node& node, const SlurmNodes& slurm, const SlurmNodes& before) {
  const auto shown = slurm.find(node.name);
  if (!node.agent_up || shown == slurm.end()) return false;
  const auto earlier = before.find(node.name);
  const bool came_back =
      earlier != before.end() && (earlier->second.started_at != shown->second.started_at ||
                                  (earlier->second.down && !shown->second.down) ||
                                  (earlier->second.drained && !shown->second.drained));
  return came_back || shown->second.offer != node.published;
}

bool only_observes(const Node& node) {
  return std::ranges::any_of(
      node.cards, [](const Card& card) { return card.reason.starts_with(kOnlyObserved); });
}

Strings unmanaged_nodes(const std::map<std::string, bool>& observing, const SlurmNodes& slurm) {
  Strings names;
  for (const auto& [name, shown] : slurm) {
    const auto known = observing.find(name);
    if (known == observing.end() ? !shown.offer.cards.empty() : known->second)
      names.push_back(name);
  }
  return names;
}

bool is_own_reason(std::string_view slurm_reason) {
  return slurm_reason.starts_with(kReasonPrefix) && !is_shell_change_reason(slurm_reason);
}

std::string slurm_reason_for(const NodeDrain& drain) {
  const std::string reason = std::string(kReasonPrefix) + drain.reason;
  return is_shell_change_reason(reason) ? fmt::format(R"({}"{}")", kReasonPrefix, drain.reason)
                                        : reason;
}

std::vector<DrainRepair> plan_drain_repairs(std::span<const NodeDrain> drains,
                                            const SlurmNodes& slurm) {
  using Kind = DrainRepair::Kind;
  std::vector<DrainRepair> repairs;
  for (const NodeDrain& drain : drains) {
    const auto shown = slurm.find(drain.node);
    const bool known = shown != slurm.end();
    const bool drained = known && shown->second.drained;
    const bool ours = drained && is_own_reason(shown->second.reason);
    const std::string reason = slurm_reason_for(drain);
    if (drain.lifting) {
      repairs.push_back({ours ? Kind::undrain : Kind::forget, drain.node});
    } else if (known && (!drained || (ours && !shown->second.reason.starts_with(reason)))) {
      repairs.push_back({Kind::drain, drain.node, reason});
    }
  }
  return repairs;
}

std::vector<JobId> jobs_to_release(std::span<const batch::Job> jobs, const SlurmNodes& slurm) {
  std::vector<JobId> ids;
  for (const batch::Job& job : jobs) {
    if (job.held_at_submission) ids.push_back(job.id);
    if (job.held_at_submission || !job.held_as_unrunnable) continue;
    const auto request = request_of(job);
    if (!request || (request->cards == 0 && batch::own_features(job.constraint).empty())) continue;
    if (has_enough_nodes(job, *request, slurm)) ids.push_back(job.id);
  }
  std::ranges::sort(ids);
  return ids;
}

std::map<JobId, std::uint32_t> former_priorities(std::span<const batch::Job> jobs,
                                                 std::span<const JobId> released) {
  std::map<JobId, std::uint32_t> placed;
  std::set<JobId> niced;
  for (const batch::Job& job : jobs) {
    if (job.niced) niced.insert(job.id);
    if (job.priority != 0 && !job.at_top && !job.niced) placed[job.id] = job.priority;
  }
  std::map<JobId, std::uint32_t> former;
  for (const JobId id : released) {
    const auto younger = placed.upper_bound(id);
    // Setting a priority would undo its user's --nice.
    if (younger == placed.end() || niced.contains(id)) continue;
    // An administrator may have moved that one ahead.
    former[id] = younger == placed.begin() ? younger->second
                                           : std::min(younger->second, std::prev(younger)->second);
  }
  return former;
}

std::vector<JobId> jobs_using(std::span<const batch::Job> jobs, const FirmwareId& firmware) {
  std::vector<JobId> ids;
  for (const batch::Job& job : jobs) {
    const auto request = request_of(job);
    if (job.state != batch::Job::State::ended && request &&
        contains(request->firmwares(), firmware)) {
      ids.push_back(job.id);
    }
  }
  return ids;
}

}  // namespace davit::manager
