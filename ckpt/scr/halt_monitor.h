#pragma once

#include "ckpt/scr/interval.h"
#include "ckpt/store/prefix.h"
#include "ckpt/worker/node_agent.h"

namespace davit::ckpt {

enum class Stop { none, halt, move };

// Watches, on one rank, for reasons to stop: a halt file, the time limit, and a migration.
class HaltMonitor {
 public:
  HaltMonitor(const Settings& settings, CheckpointInterval& pace, NodeAgent* agent)
      : settings_(settings), prefix_(settings.prefix), pace_(pace), agent_(agent) {}

  Stop look();
  // Counts towards "davit ckpt halt --checkpoints".
  void note_checkpoint();
  // Has the job requeued, and so does not return unless the migration is called off.
  Result<> move();

 private:
  const Settings& settings_;
  Prefix prefix_;
  CheckpointInterval& pace_;
  NodeAgent* agent_;
  JobNews news_;
  Instant next_news_;
};

}  // namespace davit::ckpt
