#pragma once

#include <optional>

#include "common/clock.h"
#include "common/os/files.h"
#include "common/text.h"

namespace davit::ckpt {

struct JobNews {
  std::optional<WallTime> ends_at;
  bool moving = false;  // It is to checkpoint now, and will then be requeued.
};

// What a run can ask of the node's agent.
class NodeAgent {
 public:
  virtual ~NodeAgent() = default;

  // Where it would have caches, if anywhere. It works while the agent is down.
  virtual std::optional<Path> store() = 0;
  // Returns a socket to a new worker. The caches are scavenged and removed when the job ends.
  virtual Result<Fd> start_worker(const Strings& caches) = 0;
  // The same scavenging for a run that has no worker. It works while the agent is down.
  virtual Result<> leave_note(const Path& cache) = 0;
  virtual Result<JobNews> news() = 0;
  // Says that the newest checkpoint is in the prefix.
  virtual Result<> ready_to_move() = 0;

  // How many of the job's FPGA cards on this node have state that belongs in a checkpoint.
  virtual Result<int> cards_with_state() = 0;
  virtual Result<> save_card(int card, const Fd& file) = 0;
  virtual Result<> restore_card(int card, const Fd& file) = 0;
};

}  // namespace davit::ckpt
