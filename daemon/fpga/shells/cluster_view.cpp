#include "daemon/fpga/shells/cluster_view.h"

#include "batch/constraint.h"
#include "batch/request.h"
#include "batch/schedule.h"

namespace davit::manager {
namespace {

// A node is not tried again for a shell that failed there, for this long.
constexpr Duration kRetryPause = 1h;
// An agent that restarts must not cost another node a reboot.
constexpr Duration kAgentGrace = 10min;

// For a flash and a boot, which no reservation may begin in.
constexpr Duration kChangeTime = 20min;

Strings shells_for_one(const batch::Request& request, std::span<const Firmware> catalog,
                       const std::map<std::string, fpga::Shell>& known) {
  Strings names = request.shells;
  for (const FirmwareId& id : request.firmwares()) {
    const auto firmware = std::ranges::find(catalog, id, &Firmware::id);
    for (const auto& [name, shell] : known) {
      const Image* image = firmware == catalog.end() ? nullptr : firmware->image_for(shell);
      if (image != nullptr && shell.board() == request.board && !contains(names, name) &&
          (request.digests.empty() || contains(request.digests, image->digest))) {
        names.push_back(name);
      }
    }
  }
  return names;
}

Strings shells_for(const batch::Request& request, std::span<const Firmware> catalog,
                   const std::map<std::string, fpga::Shell>& known) {
  const std::vector<batch::Request> parts = request.by_firmware();
  Strings common = shells_for_one(parts[0], catalog, known);
  for (const batch::Request& part : std::span(parts).subspan(1)) {
    const Strings own = shells_for_one(part, catalog, known);
    std::erase_if(common, [&](const std::string& name) { return !contains(own, name); });
  }
  return common;
}

std::map<std::string, BoardGroup> groups_by_board(const Node& node) {
  std::map<std::string, BoardGroup> groups;
  for (const Card& card : node.cards) {
    BoardGroup& group = groups[card.shell.board()];
    // With none in service, its jobs wait for the cards and not for a shell.
    if (group.cards == 0) group.shell = card.shell.name;
    if (!card.in_service()) continue;
    group.shell = ++group.cards == 1 || group.shell == card.shell.name ? card.shell.name : "";
  }
  return groups;
}

void recall(BoardGroup& group, const ShellChange& change, WallTime time) {
  const bool succeeded = change.stage >= Stage::handing_over && change.outcome == Stage::done;
  group.changing = group.changing || !change.ended();
  if (change.board != group.board) return;
  if (succeeded) group.shell_since = change.since;
  if (change.stage < Stage::handing_over) group.shell = change.shell;
  // Or a change that an administrator has cancelled would begin anew.
  const bool rejected =
      change.outcome == Stage::failed ||
      (change.detail.starts_with(kCancelledBy) && change.detail != kCancelledByRestore);
  if (rejected && time < change.since + kRetryPause) {
    group.failures[change.shell] = change.detail;
  }
}

// Whether `other` can use only nodes and shells that `demand` can use too.
bool competes(const WaitingJob& other, const WaitingJob& demand, const SlurmNodes& slurm) {
  const auto has_shell = [&](const std::string& shell) { return contains(demand.shells, shell); };
  return other.board == demand.board && other.zone == demand.zone &&
         std::ranges::all_of(other.shells, has_shell) &&
         std::ranges::all_of(slurm, [&](const auto& node) {
           return !other.fits(node.first) || demand.fits(node.first);
         });
}

// Slurm starts the parts of a heterogeneous job all at once, and each on nodes of its own.
void join_parts(const ClusterView& cluster, JobId first_part, std::vector<WaitingJob>& waiting) {
  std::vector<WaitingJob*> parts;
  bool all_may_start = true;
  for (const batch::Job& job : cluster.jobs) {
    if (job.first_part != first_part) continue;
    const auto has_place = [&](const auto& node) {
      return batch::may_start(job, node.first, cluster.schedule, cluster.time,
                              cluster.time + kChangeTime);
    };
    all_may_start = all_may_start && job.eligible && !cluster.exceeded_quotas.contains(job.id) &&
                    std::ranges::any_of(cluster.slurm, has_place);
    const auto part = std::ranges::find(waiting, job.id, &WaitingJob::job);
    if (part != waiting.end()) parts.push_back(&*part);
  }
  std::vector<int> needs(parts.size());
  for (std::size_t i = 0; i < parts.size(); ++i) {
    for (const WaitingJob* other : parts)
      needs[i] += competes(*other, *parts[i], cluster.slurm) ? other->nodes : 0;
  }
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i]->nodes = needs[i];
    if (!all_may_start) parts[i]->may_start = [](const std::string&) { return false; };
  }
}

std::map<std::string, int> count_under_way(const ClusterView& cluster) {
  std::map<std::string, int> counts;
  for (const ShellChange& change : cluster.changes) {
    counts[cluster.zones.of(change.node).name] += static_cast<int>(change.takes_a_reboot_slot());
  }
  return counts;
}

}  // namespace

std::vector<WaitingJob> ClusterView::demands() const {
  const std::map<std::string, fpga::Shell> known = known_shells(nodes, zones);
  std::vector<WaitingJob> waiting;
  for (const batch::Job& job : jobs) {
    const auto request = job.eligible ? request_of(job) : std::nullopt;
    if (!request || !request->programs()) continue;
    waiting.push_back(
        {job.id, job.submitted_at, request->zone, job.account, request->board, request->cards,
         static_cast<int>(std::max(job.node_count, 1U)), shells_for(*request, catalog, known),
         [this, &job](const std::string& node) {
           return slurm.contains(node) && batch::fits_but_for_firmware(job, slurm.at(node));
         },
         [this, &job](const std::string& node) {
           return !exceeded_quotas.contains(job.id) &&
                  batch::may_start(job, node, schedule, time, time + kChangeTime);
         },
         job.judged});
  }
  for (const batch::Job& job : jobs) {
    if (job.first_part == job.id && job.state == batch::Job::State::pending)
      join_parts(*this, job.id, waiting);
  }
  std::ranges::sort(waiting, {},
                    [](const WaitingJob& one) { return std::pair(one.submitted, one.job); });
  return waiting;
}

std::vector<BoardGroup> ClusterView::groups() const {
  std::map<std::string, WallTime> free_at;
  for (const batch::Job& job : jobs) {
    if (job.state != batch::Job::State::running) continue;
    for (const std::string& node : job.nodes) free_at[node] = std::max(free_at[node], job.ends_at);
  }
  std::vector<BoardGroup> all;
  for (const Node& node : nodes) {
    if (!slurm.contains(node.name)) continue;
    const batch::Node& shown = slurm.at(node.name);
    const auto drain = std::ranges::find(drains, node.name, &NodeDrain::node);
    for (auto& [board, group] : groups_by_board(node)) {
      group.node = node.name;
      group.board = board;
      group.agent_up = node.agent_up;
      group.free_at = free_at[node.name];
      for (const ShellChange& change : changes) {
        if (change.node == node.name) recall(group, change, time);
      }
      const bool in_service = !shown.down && !shown.drained && time < node.last_seen + kAgentGrace;
      const bool will_be =
          group.changing && (!shown.drained || is_shell_change_reason(shown.reason));
      group.open = (in_service || will_be) && (drain == drains.end() || drain->lifting);
      all.push_back(group);
    }
  }
  return all;
}

std::vector<batch::Job> ClusterView::jobs_without_a_shell() const {
  const std::vector<BoardGroup> places = groups();
  std::set<JobId> lacking;
  for (const WaitingJob& demand : demands()) {
    int missing = demand.nodes;
    const auto is_the_last = [&](const BoardGroup& group) {
      return !group.changing && serves(group, demand, zones) && --missing == 0;
    };
    if (std::ranges::none_of(places, is_the_last)) lacking.insert(demand.job);
  }
  std::set<JobId> wholes;
  for (const batch::Job& job : jobs) {
    if (lacking.contains(job.id) && job.first_part != JobId{}) wholes.insert(job.first_part);
  }
  std::vector<batch::Job> found;
  std::ranges::copy_if(jobs, std::back_inserter(found), [&](const batch::Job& job) {
    return lacking.contains(job.id) || wholes.contains(job.first_part);
  });
  return found;
}

bool ClusterView::shows_drain_of(const ShellChange& change) const {
  const auto shown = slurm.find(change.node);
  return shown != slurm.end() && shown->second.reason.starts_with(change.drain_reason());
}

NodeView ClusterView::view_for(const ShellChange& change,
                               std::span<const WaitingJob> waiting) const {
  NodeView view{.time = time, .zone = zones.of(change.node)};
  if (slurm.contains(change.node)) view.slurm = slurm.at(change.node);
  if (const auto node = std::ranges::find(nodes, change.node, &Node::name); node != nodes.end()) {
    view.agent = *node;
  }
  const BoardGroup promised{change.node, change.board, change.shell,
                            static_cast<int>(view.agent.cards.size()), true};
  for (WaitingJob demand : waiting) {
    // Once the flash has begun, the harm is done, and the job may as well have the node.
    if (change.stage > Stage::draining) demand.may_start = WaitingJob().may_start;
    if ((!view.requester || demand.job == change.job) && serves(promised, demand, zones)) {
      view.requester = demand.job;
    }
  }
  const auto job = std::ranges::find(jobs, view.requester.value_or(JobId{}), &batch::Job::id);
  view.requester_at_top = job != jobs.end() && job->at_top;
  view.may_begin = count_under_way(*this)[view.zone.name] < view.zone.reboots_at_once;
  for (const ShellChange& other : changes) {
    if (other.id == change.id || other.ended()) continue;
    view.requester_needs_more =
        view.requester_needs_more || (other.job == change.job && other.stage < Stage::handing_over);
    view.may_begin = view.may_begin && (other.node != change.node || other.id > change.id);
  }
  const auto drain = std::ranges::find(drains, change.node, &NodeDrain::node);
  if (drain != drains.end() && !drain->lifting) view.other_drain = slurm_reason_for(*drain);
  return view;
}

ShellPlan ClusterView::plan(std::span<const WaitingJob> waiting) const {
  const std::vector<BoardGroup> places = groups();
  std::map<std::string, int> under_way = count_under_way(*this);
  for (const ShellChange& change : changes) {
    under_way[zones.of(change.node).name] += static_cast<int>(change.stage == Stage::queued);
  }
  ShellPlan planned = plan_shell_changes(waiting, places, under_way, zones, time);
  for (const auto& [job, quota] : exceeded_quotas) {
    if (planned.notes.contains(job))
      planned.notes[job] = "waits for a shell change: it would exceed " + quota;
  }
  for (const ShellChange& change : changes) {
    if (change.stage >= Stage::handing_over) continue;
    for (const WaitingJob& demand : waiting) {
      const auto ready = [&](const BoardGroup& group) {
        return !group.changing && serves(group, demand, zones);
      };
      const auto mine = [&](const BoardGroup& group) {
        return group.node == change.node && serves(group, demand, zones);
      };
      if (std::ranges::none_of(places, mine) ||
          std::ranges::count_if(places, ready) >= demand.nodes)
        continue;
      std::string note = fmt::format("waits for shell change {} on {}: {}", change.id, change.node,
                                     stage_name(change.stage));
      for (const BoardGroup& group : places) {
        if (!group.failures.contains(change.shell)) continue;
        note += fmt::format("; it failed on {}: {}", group.node, group.failures.at(change.shell));
        break;
      }
      planned.notes.emplace(demand.job, note);
    }
  }
  return planned;
}

}  // namespace davit::manager
