#pragma once

#include "ckpt/config/settings.h"
#include "common/clock.h"

namespace davit::ckpt {

using Seconds = std::chrono::duration<double>;

// Daly's higher-order estimate of the best time between checkpoints, which refines Young's.
Seconds daly_interval(Seconds cost, Seconds mtbf);

// Decides when a checkpoint is due, from the times that it is told.
class CheckpointInterval {
 public:
  CheckpointInterval(PaceSettings settings, Instant start)
      : settings_(settings), last_end_(start), last_look_(start) {}

  // Once for each SCR_Need_checkpoint.
  bool is_due(Instant time);
  void note_checkpoint(Instant begin, Instant end);

  // Whether the job must stop now to be sure of a last checkpoint. Unless SCR_HALT_SECONDS is set,
  // this allows for the longest checkpoint and the longest time between two calls, with a margin.
  bool is_out_of_time(Instant time, Seconds left);

 private:
  PaceSettings settings_;
  std::uint64_t calls_ = 0;
  int checkpoints_ = 0;
  Seconds total_cost_{};
  Seconds longest_cost_{};
  Seconds longest_gap_{};
  Instant last_end_;
  Instant last_look_;
};

}  // namespace davit::ckpt
