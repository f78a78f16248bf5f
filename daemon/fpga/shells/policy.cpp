#include "daemon/fpga/shells/policy.h"

#include <tuple>

namespace davit::manager {
namespace {

constexpr const char* kNoOption = "no node can be given one";

bool could_serve(const BoardGroup& group, const WaitingJob& demand, const Zones& zones) {
  return group.open && group.board == demand.board && group.cards >= demand.cards &&
         (demand.zone.empty() || demand.zone == zones.of(group.node).name) &&
         demand.fits(group.node) && demand.may_start(group.node);
}

class Planner {
 public:
  Planner(std::span<const WaitingJob> demands, std::vector<BoardGroup> groups,
          std::map<std::string, int> under_way, const Zones& zones, WallTime time)
      : demands_(demands),
        groups_(std::move(groups)),
        under_way_(std::move(under_way)),
        zones_(zones),
        time_(time) {}

  ShellPlan plan() {
    for (const WaitingJob& demand : demands_) {
      if (const int missing = demand.nodes - serving(demand, demand.nodes);
          missing > 0 && demand.judged) {
        provide(demand, missing);
      }
    }
    return plan_;
  }

 private:
  struct Option {
    BoardGroup* group;
    std::string shell;
  };

  // Counts no further than `enough`.
  int serving(const WaitingJob& demand, int enough) const {
    int count = 0;
    for (auto group = groups_.begin(); group != groups_.end() && count < enough; ++group) {
      count += static_cast<int>(serves(*group, demand, zones_));
    }
    return count;
  }

  std::ptrdiff_t having_its_shell(WaitingJob demand) const {
    demand.may_start = WaitingJob().may_start;
    return std::ranges::count_if(groups_, [&](BoardGroup group) {
      group.open = true;
      group.cards = demand.cards;
      return serves(group, demand, zones_);
    });
  }

  // The groups that could ever be given a shell for it, the cheapest first, or why there are few.
  std::vector<Option> options_for(const WaitingJob& demand, std::string& why_not) {
    std::vector<Option> options;
    for (BoardGroup& group : groups_) {
      const Zone& zone = zones_.of(group.node);
      for (const auto& [shell, cause] : group.failures) {
        if (contains(demand.shells, shell))
          why_not = fmt::format("the change failed on {}: {}", group.node, cause);
      }
      if (!zone.auto_flash || !group.agent_up || contains(demand.shells, group.shell) ||
          !could_serve(group, demand, zones_)) {
        continue;
      }
      if (zone.flash_accounts && !contains(*zone.flash_accounts, demand.account)) {
        why_not = "its account may not cause a shell change";
        continue;
      }
      for (const std::string& shell : demand.shells) {
        if (zones_.shell(shell) == nullptr || group.failures.contains(shell)) continue;
        options.push_back({&group, shell});
        break;
      }
    }
    std::map<std::string, int> alike;
    for (const BoardGroup& group : groups_) alike[group.shell] += static_cast<int>(group.open);
    // The one that is free soonest, and then one whose shell will be missed least.
    std::ranges::sort(options, {}, [&](const Option& option) {
      const BoardGroup& group = *option.group;
      return std::tuple(std::max(group.free_at, time_), !group.shell.empty(), -alike[group.shell],
                        group.shell_since, option.group);
    });
    return options;
  }

  // A job keeps the shell that it depends on if it is older than the requester, or was waiting when
  // that shell came. So a shell serves all who waited for it, and yet later jobs cannot keep it for
  // ever.
  const WaitingJob* claimant(const BoardGroup& group, const WaitingJob& requester) const {
    const WallTime waiting_since = std::max(requester.submitted, group.shell_since);
    if (time_ >= waiting_since + zones_.of(group.node).drain_timeout) return nullptr;
    const auto found = std::ranges::find_if(demands_, [&](const WaitingJob& other) {
      return (&other < &requester || other.submitted <= group.shell_since) &&
             serves(group, other, zones_) && serving(other, other.nodes + 1) == other.nodes;
    });
    return found == demands_.end() ? nullptr : &*found;
  }

  // Empty if the group can be taken now.
  std::string obstacle(const BoardGroup& group, const WaitingJob& demand) {
    const Zone& zone = zones_.of(group.node);
    // The job's user reads this, and may not know of other jobs.
    if (heads_.contains(zone.name)) return "an older job asked for a shell first";
    if (group.changing || under_way_[zone.name] >= zone.reboots_at_once) {
      return "another shell change is under way";
    }
    if (const WallTime until = group.shell_since + zone.shell_min_stay; time_ < until) {
      return fmt::format("{} keeps its shell until {}", group.node, format_time(until));
    }
    return claimant(group, demand) == nullptr
               ? ""
               : "another job still needs the shell of " + group.node;
  }

  void provide(const WaitingJob& demand, int missing) {
    std::string why_not = kNoOption;
    const std::vector<Option> options = options_for(demand, why_not);
    if (std::ssize(options) < missing) {
      // If it only waits for nodes that are drained or down, Slurm's own reason says so.
      if (having_its_shell(demand) >= demand.nodes && why_not == kNoOption) return;
      const bool kept_off = std::ranges::any_of(groups_, [&](const BoardGroup& group) {
        return zones_.of(group.node).auto_flash && demand.fits(group.node) &&
               !demand.may_start(group.node);
      });
      plan_.notes[demand.job] = kept_off && why_not == kNoOption
                                    ? "waits for a shell change: a reservation or its partition "
                                      "keeps it off the nodes for now"
                                    : "no node has the shell that it needs, and " + why_not;
      return;
    }
    std::string first_obstacle;
    for (auto option = options.begin(); option != options.end() && missing > 0; ++option) {
      BoardGroup& group = *option->group;
      if (const std::string found = obstacle(group, demand); !found.empty()) {
        if (first_obstacle.empty()) first_obstacle = found;
        continue;
      }
      plan_.changes.push_back({group.node, group.board, option->shell, demand.job});
      group.shell = option->shell;
      for (BoardGroup& other : groups_) other.changing = other.changing || other.node == group.node;
      ++under_way_[zones_.of(group.node).name];
      --missing;
    }
    if (missing == 0) return;
    plan_.notes[demand.job] = "waits for a shell change: " + first_obstacle;
    for (const Option& option : options) heads_.insert(zones_.of(option.group->node).name);
  }

  const std::span<const WaitingJob> demands_;
  std::vector<BoardGroup> groups_;
  std::map<std::string, int> under_way_;
  const Zones& zones_;
  const WallTime time_;
  std::set<std::string> heads_;  // The zones in which an older job waits for a change.
  ShellPlan plan_;
};

}  // namespace

bool serves(const BoardGroup& group, const WaitingJob& demand, const Zones& zones) {
  return contains(demand.shells, group.shell) && could_serve(group, demand, zones);
}

ShellPlan plan_shell_changes(std::span<const WaitingJob> demands, std::vector<BoardGroup> groups,
                             std::map<std::string, int> under_way, const Zones& zones,
                             WallTime time) {
  return Planner(demands, std::move(groups), std::move(under_way), zones, time).plan();
}

}  // namespace davit::manager
