#include "daemon/fpga/shells/cluster_view.h"

#include "batch/constraint.h"
#include "batch/request.h"

namespace davit::manager {
namespace {

// A node is not tried again for a shell that failed there, for this long.
constexpr Duration kRetryPause = 1h;
// An agent that restarts must not cost another node a reboot.
constexpr Duration kAgentGrace = 10min;

Strings shells_for(const batch::Request& request, std::span<const Firmware> catalog,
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

std::map<std::string, Seat> seats_by_board(const Node& node) {
  std::map<std::string, Seat> seats;
  for (const Card& card : node.cards) {
    const bool out =
        card.state == fpga::CardState::faulty || card.state == fpga::CardState::drained;
    Seat& seat = seats[card.shell.board()];
    if (out) continue;
    seat.shell = ++seat.cards == 1 || seat.shell == card.shell.name ? card.shell.name : "";
  }
  return seats;
}

void recall(Seat& seat, const ShellChange& change, WallTime time) {
  const bool succeeded = change.stage >= Stage::handing_over && change.outcome == Stage::done;
  seat.changing = seat.changing || !change.ended();
  if (change.board != seat.board) return;
  if (succeeded) seat.shell_since = change.since;
  if (change.stage < Stage::handing_over) seat.shell = change.shell;
  // Or a change that an administrator has cancelled would begin anew.
  const bool rejected = change.outcome == Stage::failed || change.detail.starts_with(kCancelledBy);
  if (rejected && time < change.since + kRetryPause) {
    seat.failures[change.shell] = change.detail;
  }
}

std::map<std::string, int> count_under_way(const Survey& survey) {
  std::map<std::string, int> counts;
  for (const ShellChange& change : survey.changes) {
    counts[survey.zones.of(change.node).name] += static_cast<int>(change.takes_a_reboot_slot());
  }
  return counts;
}

}  // namespace

std::vector<Demand> Survey::demands() const {
  std::map<std::string, fpga::Shell> known;
  for (const fpga::Shell& shell : zones.shells) known[shell.name] = shell;
  for (const Node& node : nodes) {
    for (const Card& card : node.cards) known[card.shell.name] = card.shell;
  }
  std::vector<Demand> waiting;
  for (const batch::Job& job : jobs) {
    const auto request = job.eligible ? request_of(job) : std::nullopt;
    if (!request || !request->programs()) continue;
    waiting.push_back({job.id, job.submitted_at, request->zone, job.account, request->board,
                       request->cards, static_cast<int>(std::max(job.node_count, 1U)),
                       shells_for(*request, catalog, known), [this, &job](const std::string& node) {
                         return slurm.contains(node) &&
                                batch::fits_but_for_firmware(job, slurm.at(node));
                       }});
  }
  std::ranges::sort(waiting, {},
                    [](const Demand& one) { return std::pair(one.submitted, one.job); });
  return waiting;
}

std::vector<Seat> Survey::seats() const {
  std::map<std::string, WallTime> free_at;
  for (const batch::Job& job : jobs) {
    if (job.state != batch::Job::State::running) continue;
    for (const std::string& node : job.nodes) free_at[node] = std::max(free_at[node], job.ends_at);
  }
  std::vector<Seat> all;
  for (const Node& node : nodes) {
    if (!slurm.contains(node.name)) continue;
    const batch::Node& shown = slurm.at(node.name);
    const auto drain = std::ranges::find(drains, node.name, &NodeDrain::node);
    for (auto& [board, seat] : seats_by_board(node)) {
      seat.node = node.name;
      seat.board = board;
      seat.agent_up = node.agent_up;
      seat.free_at = free_at[node.name];
      for (const ShellChange& change : changes) {
        if (change.node == node.name) recall(seat, change, time);
      }
      const bool in_service = !shown.down && !shown.drained && time < node.last_seen + kAgentGrace;
      const bool will_be =
          seat.changing && (!shown.drained || is_shell_change_reason(shown.reason));
      seat.open = (in_service || will_be) && (drain == drains.end() || drain->lifting);
      all.push_back(seat);
    }
  }
  return all;
}

bool Survey::shows_drain_of(const ShellChange& change) const {
  const auto shown = slurm.find(change.node);
  return shown != slurm.end() && shown->second.reason.starts_with(change.drain_reason());
}

Sight Survey::sight_for(const ShellChange& change, std::span<const Demand> waiting) const {
  Sight sight{.time = time, .zone = zones.of(change.node)};
  if (slurm.contains(change.node)) sight.slurm = slurm.at(change.node);
  if (const auto node = std::ranges::find(nodes, change.node, &Node::name); node != nodes.end()) {
    sight.agent = *node;
  }
  const Seat promised{change.node, change.board, change.shell,
                      static_cast<int>(sight.agent.cards.size()), true};
  for (const Demand& demand : waiting) {
    if ((!sight.asker || demand.job == change.job) && serves(promised, demand, zones)) {
      sight.asker = demand.job;
    }
  }
  const auto job = std::ranges::find(jobs, sight.asker.value_or(JobId{}), &batch::Job::id);
  sight.asker_hurried = job != jobs.end() && job->hurried;
  sight.may_begin = count_under_way(*this)[sight.zone.name] < sight.zone.reboots_at_once;
  for (const ShellChange& other : changes) {
    if (other.id == change.id || other.ended()) continue;
    sight.asker_needs_more =
        sight.asker_needs_more || (other.job == change.job && other.stage < Stage::handing_over);
    sight.may_begin = sight.may_begin && (other.node != change.node || other.id > change.id);
  }
  const auto drain = std::ranges::find(drains, change.node, &NodeDrain::node);
  if (drain != drains.end() && !drain->lifting) sight.other_drain = slurm_reason_for(*drain);
  return sight;
}

ShellPlan Survey::plan(std::span<const Demand> waiting) const {
  const std::vector<Seat> places = seats();
  std::map<std::string, int> under_way = count_under_way(*this);
  for (const ShellChange& change : changes) {
    under_way[zones.of(change.node).name] += static_cast<int>(change.stage == Stage::queued);
  }
  ShellPlan planned = plan_shell_changes(waiting, places, under_way, zones, time);
  for (const ShellChange& change : changes) {
    if (change.stage >= Stage::handing_over) continue;
    for (const Demand& demand : waiting) {
      const auto ready = [&](const Seat& seat) {
        return !seat.changing && serves(seat, demand, zones);
      };
      const auto mine = [&](const Seat& seat) {
        return seat.node == change.node && serves(seat, demand, zones);
      };
      if (std::ranges::none_of(places, mine) ||
          std::ranges::count_if(places, ready) >= demand.nodes)
        continue;
      std::string note = fmt::format("waits for shell change {} on {}: {}", change.id, change.node,
                                     stage_name(change.stage));
      for (const Seat& seat : places) {
        if (!seat.failures.contains(change.shell)) continue;
        note += fmt::format("; it failed on {}: {}", seat.node, seat.failures.at(change.shell));
        break;
      }
      planned.notes.emplace(demand.job, note);
    }
  }
  return planned;
}

}  // namespace davit::manager
