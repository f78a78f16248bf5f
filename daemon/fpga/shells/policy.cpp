#include "daemon/fpga/shells/policy.h"

#include <tuple>

namespace davit::manager {
namespace {

constexpr const char* kNoOption = "no node can be given one";

bool could_serve(const Seat& seat, const Demand& demand, const Zones& zones) {
  return seat.open && seat.board == demand.board && seat.cards >= demand.cards &&
         (demand.zone.empty() || demand.zone == zones.of(seat.node).name) && demand.fits(seat.node);
}

class Planner {
 public:
  Planner(std::span<const Demand> demands, std::vector<Seat> seats,
          std::map<std::string, int> under_way, const Zones& zones, WallTime time)
      : demands_(demands),
        seats_(std::move(seats)),
        under_way_(std::move(under_way)),
        zones_(zones),
        time_(time) {}

  ShellPlan plan() {
    for (const Demand& demand : demands_) {
      if (const int missing = demand.nodes - serving(demand, demand.nodes); missing > 0) {
        provide(demand, missing);
      }
    }
    return plan_;
  }

 private:
  struct Option {
    Seat* seat;
    std::string shell;
  };

  // Counts no further than `enough`.
  int serving(const Demand& demand, int enough) const {
    int count = 0;
    for (auto seat = seats_.begin(); seat != seats_.end() && count < enough; ++seat) {
      count += static_cast<int>(serves(*seat, demand, zones_));
    }
    return count;
  }

  std::ptrdiff_t having_its_shell(const Demand& demand) const {
    return std::ranges::count_if(seats_, [&](Seat seat) {
      seat.open = true;
      seat.cards = demand.cards;
      return serves(seat, demand, zones_);
    });
  }

  // The seats that could ever be given a shell for it, the cheapest first, or why there are few.
  std::vector<Option> options_for(const Demand& demand, std::string& why_not) {
    std::vector<Option> options;
    for (Seat& seat : seats_) {
      const Zone& zone = zones_.of(seat.node);
      for (const auto& [shell, cause] : seat.failures) {
        if (contains(demand.shells, shell))
          why_not = fmt::format("the change failed on {}: {}", seat.node, cause);
      }
      if (!zone.auto_flash || !seat.agent_up || contains(demand.shells, seat.shell) ||
          !could_serve(seat, demand, zones_)) {
        continue;
      }
      if (zone.flash_accounts && !contains(*zone.flash_accounts, demand.account)) {
        why_not = "its account may not cause a shell change";
        continue;
      }
      for (const std::string& shell : demand.shells) {
        if (zones_.shell(shell) == nullptr || seat.failures.contains(shell)) continue;
        options.push_back({&seat, shell});
        break;
      }
    }
    std::map<std::string, int> alike;
    for (const Seat& seat : seats_) alike[seat.shell] += static_cast<int>(seat.open);
    // The one that is free soonest, and then one whose shell will be missed least.
    std::ranges::sort(options, {}, [&](const Option& option) {
      const Seat& seat = *option.seat;
      return std::tuple(std::max(seat.free_at, time_), !seat.shell.empty(), -alike[seat.shell],
                        seat.shell_since, option.seat);
    });
    return options;
  }

  // A job keeps the shell that it depends on if it is older than the asker, or was waiting when
  // that shell came. So a shell serves all who waited for it, and yet later jobs cannot keep it for
  // ever.
  const Demand* claimant(const Seat& seat, const Demand& asker) const {
    const WallTime waiting_since = std::max(asker.submitted, seat.shell_since);
    if (time_ >= waiting_since + zones_.of(seat.node).drain_timeout) return nullptr;
    const auto found = std::ranges::find_if(demands_, [&](const Demand& other) {
      return (&other < &asker || other.submitted <= seat.shell_since) &&
             serves(seat, other, zones_) && serving(other, other.nodes + 1) == other.nodes;
    });
    return found == demands_.end() ? nullptr : &*found;
  }

  // Empty if the seat can be taken now.
  std::string obstacle(const Seat& seat, const Demand& demand) {
    const Zone& zone = zones_.of(seat.node);
    if (const auto first = heads_.find(zone.name); first != heads_.end()) {
      return fmt::format("job {} asked for a shell first", number(first->second));
    }
    if (seat.changing || under_way_[zone.name] >= zone.reboots_at_once) {
      return "another shell change is under way";
    }
    if (const WallTime until = seat.shell_since + zone.shell_min_stay; time_ < until) {
      return fmt::format("{} keeps its shell until {}", seat.node, format_time(until));
    }
    const Demand* other = claimant(seat, demand);
    return other == nullptr
               ? ""
               : fmt::format("job {} still needs the shell of {}", number(other->job), seat.node);
  }

  void provide(const Demand& demand, int missing) {
    std::string why_not = kNoOption;
    const std::vector<Option> options = options_for(demand, why_not);
    if (std::ssize(options) < missing) {
      // If it only waits for nodes that are drained or down, Slurm's own reason says so.
      if (having_its_shell(demand) < demand.nodes || why_not != kNoOption)
        plan_.notes[demand.job] = "no node has the shell that it needs, and " + why_not;
      return;
    }
    std::string first_obstacle;
    for (auto option = options.begin(); option != options.end() && missing > 0; ++option) {
      Seat& seat = *option->seat;
      if (const std::string found = obstacle(seat, demand); !found.empty()) {
        if (first_obstacle.empty()) first_obstacle = found;
        continue;
      }
      plan_.changes.push_back({seat.node, seat.board, option->shell, demand.job});
      seat.shell = option->shell;
      for (Seat& other : seats_) other.changing = other.changing || other.node == seat.node;
      ++under_way_[zones_.of(seat.node).name];
      --missing;
    }
    if (missing == 0) return;
    plan_.notes[demand.job] = "waits for a shell change: " + first_obstacle;
    for (const Option& option : options)
      heads_.emplace(zones_.of(option.seat->node).name, demand.job);
  }

  const std::span<const Demand> demands_;
  std::vector<Seat> seats_;
  std::map<std::string, int> under_way_;
  const Zones& zones_;
  const WallTime time_;
  std::map<std::string, JobId> heads_;  // The job that each zone's queue waits for.
  ShellPlan plan_;
};

}  // namespace

bool serves(const Seat& seat, const Demand& demand, const Zones& zones) {
  return contains(demand.shells, seat.shell) && could_serve(seat, demand, zones);
}

ShellPlan plan_shell_changes(std::span<const Demand> demands, std::vector<Seat> seats,
                             std::map<std::string, int> under_way, const Zones& zones,
                             WallTime time) {
  return Planner(demands, std::move(seats), std::move(under_way), zones, time).plan();
}

}  // namespace davit::manager
