// What Slurm, the agents and the store show, in the terms of the policy and the state machine.
#pragma once

#include "daemon/fpga/shells/change.h"
#include "daemon/fpga/shells/policy.h"
#include "daemon/slurm/repair_policy.h"

namespace davit::manager {

struct ClusterView {
  WallTime time;
  Zones zones;
  std::vector<Firmware> catalog;
  std::vector<Node> nodes;
  SlurmNodes slurm;
  std::vector<batch::Job> jobs;
  batch::Schedule schedule;
  std::map<JobId, std::string> exceeded_quotas;  // Of the jobs without a shell.
  std::vector<NodeDrain> drains;
  std::vector<ShellChange> changes;  // Those that have ended too, oldest first.

  // Oldest first. They point into this survey.
  std::vector<WaitingJob> demands() const;
  std::vector<BoardGroup> groups() const;
  // Those that too few nodes could serve without a change, one that is under way included.
  std::vector<batch::Job> jobs_without_a_shell() const;
  bool shows_drain_of(const ShellChange& change) const;
  // All but the outcome of the flash.
  NodeView view_for(const ShellChange& change, std::span<const WaitingJob> waiting) const;
  ShellPlan plan(std::span<const WaitingJob> waiting) const;
};

}  // namespace davit::manager
