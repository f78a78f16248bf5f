// Keeps a step away from the cards that are not its own. The cards' ACLs tell users apart; this
// tells apart the jobs, steps and tasks of one user, and holds for root's jobs too.
#pragma once

#include <map>

#include "common/model/launch_files.h"

namespace davit {

// Those of all cards but `own`.
std::vector<DeviceFile> foreign_devices(const NodeFile& node, const Strings& own);

struct StepCgroup {
  Path path;
  bool unified = false;  // cgroup v2.
  Path task;             // Empty unless the process is in a cgroup of its task alone.
};

// From the text of /proc/PID/cgroup. Nothing if Slurm made no device cgroup for the step: a rule
// anywhere else would hit slurmd or other jobs.
std::optional<StepCgroup> find_step_cgroup(std::string_view membership, const Path& cgroup_root);

struct RunningStep {
  struct Task {
    std::string cgroup;
    Strings cards;
  };
  JobId job{};
  pid_t pid = 0;                        // Of its slurmstepd.
  std::optional<Strings> cards;         // None if it has all of its job's.
  std::vector<Task> tasks;              // Those that have cards of their own.
  std::string cgroup;                   // Empty if it has none.
  std::optional<std::uint32_t> filter;  // Its id, under cgroup v2.
};

// The steps that run on this node. Only one process has this at a time, so no two steps choose
// cards unaware of each other, and none is confined by an old node file and then not renewed.
class StepTable {
 public:
  static Result<StepTable> lock(const RunDir& run_dir);

  // By name. Also removes the files of those that have ended.
  std::map<std::string, RunningStep> running() const;
  // Denies the step every card but its own, and notes it. Whatever else was denied stays so.
  Result<> confine(StepId id, RunningStep step, const std::optional<StepCgroup>& cgroup) const;
  // After a change to the node's file. A reset makes a card's files anew, maybe with other numbers.
  Result<> renew_all() const;
  void remove(const std::string& name) const;

 private:
  StepTable(RunDir run_dir, Fd lock) : run_dir_(std::move(run_dir)), lock_(std::move(lock)) {}
  Strings cards_of(const RunningStep& step) const;
  Result<> renew(const std::string& name, RunningStep step, const NodeFile& node) const;

  RunDir run_dir_;
  Fd lock_;
};

}  // namespace davit
