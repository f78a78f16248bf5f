// Keeps a step away from the cards of other jobs. The cards' ACLs tell users apart; this tells
// apart the jobs of one user, and holds for root's jobs too.
#pragma once

#include <span>

#include "common/model/launch_files.h"

namespace davit {

std::vector<DeviceFile> foreign_devices(const NodeFile& node, const JobFile& job);

struct StepCgroup {
  Path path;
  bool unified = false;  // cgroup v2.
};

// From the text of /proc/PID/cgroup. Nothing if Slurm made no device cgroup for the step: a rule
// anywhere else would hit slurmd or other jobs.
std::optional<StepCgroup> find_step_cgroup(std::string_view membership, const Path& cgroup_root);

// Denies the step every card but its job's, and notes that for `reconfine_steps`. Whatever else was
// denied stays so.
Result<> confine_new_step(const RunDir& run_dir, JobId job, const StepCgroup& cgroup);

// After a change to the node's file. A reset makes a card's files anew, maybe with other numbers.
Result<> reconfine_steps(const RunDir& run_dir);

}  // namespace davit
