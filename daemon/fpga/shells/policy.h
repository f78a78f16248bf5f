// Which node should get which shell. Nothing here has an effect.
#pragma once

#include <functional>
#include <map>
#include <span>

#include "common/model/names.h"
#include "daemon/fpga/zones.h"

namespace davit::manager {

// A job that waits for cards with one of some shells.
struct WaitingJob {
  JobId job{};
  WallTime submitted;
  std::string zone;  // Empty for any.
  std::string account;
  std::string board;
  int cards = 1;
  int nodes = 1;
  Strings shells;
  // Whether it could run on the node, shells apart.
  std::function<bool(const std::string& node)> fits;
  // Whether Slurm would also start it there, in the time that a change takes.
  std::function<bool(const std::string& node)> may_start = [](const std::string&) { return true; };
  bool judged = true;  // Until Slurm has held it to its limits, it begins no change.
};

// All cards of one board in one node.
struct BoardGroup {
  std::string node;
  std::string board;
  std::string shell;  // What it has or is being given. Empty if its cards differ.
  int cards = 0;      // In service.
  bool open = false;  // To jobs, now or as soon as its shell change has ended.
  bool agent_up = false;
  bool changing = false;  // A shell change has the node.
  WallTime shell_since;
  WallTime free_at;                             // When its jobs will have ended at the latest.
  std::map<std::string, std::string> failures;  // Lately, by shell.
};

struct ShellPlan {
  struct Change {
    std::string node;
    std::string board;
    std::string shell;
    JobId job{};
    bool operator==(const Change&) const = default;
  };
  std::vector<Change> changes;
  // Why each job that no node can serve has to wait.
  std::map<JobId, std::string> notes;
};

bool serves(const BoardGroup& group, const WaitingJob& demand, const Zones& zones);

// `demands` are oldest first, and in each zone the oldest that no node can serve goes first. Equal
// ones share a change, since a group that is being changed counts as having its new shell.
// `under_way` counts the changes in each zone that have not got past their reboot.
ShellPlan plan_shell_changes(std::span<const WaitingJob> demands, std::vector<BoardGroup> groups,
                             std::map<std::string, int> under_way, const Zones& zones,
                             WallTime time);

}  // namespace davit::manager
