// Why a job waits or has failed, for `davit why`. Nothing here has an effect.
#pragma once

#include "common/model/event.h"
#include "daemon/slurm/repair_policy.h"

namespace davit::manager {

struct JobFacts {
  std::optional<batch::Job> job;  // None once Slurm has forgotten it.
  std::vector<Event> events;      // Its own, oldest first.
  std::string shell_note;
  std::vector<Node> nodes;
  SlurmNodes slurm;  // With their partitions.

  bool hides_nodes = false;  // Slurm keeps the nodes' state from the caller.
};

struct Explanation {
  std::string cause;    // One word, for scripts.
  std::string summary;  // It continues "job N".
  Strings details;
  std::string remedy;
};

// It never names another job or user.
Explanation explain(const JobFacts& facts);

}  // namespace davit::manager
