// When a checkpoint is due. It is pure policy: all times come in as arguments.
#pragma once

#include "common/ipc/agent_methods.h"

namespace davit::ckpt::program {

enum class Occasion { interval, time_limit, preemption, drain, termination };

class Schedule {
 public:
  // An `interval` of zero means none.
  Schedule(WallTime start, Duration interval)
      : start_(start), interval_(interval), next_interval_(start + interval) {}

  std::optional<Occasion> due(WallTime time, const local::ProgramNews& news,
                              std::uint64_t memory_bytes) const;
  // When to look again at the latest.
  WallTime next_interval() const { return interval_ > 0ms ? next_interval_ : WallTime::max(); }

  // Whether to go on waiting for the cards' kernels. For `stalled` the program has been waiting
  // too.
  bool may_wait(Occasion occasion, WallTime time, const local::ProgramNews& news, Duration waited,
                Duration stalled) const;

  void taken(Occasion occasion, WallTime time, const local::ProgramNews& news, Duration took);
  void failed(WallTime time);

 private:
  WallTime start_;
  Duration interval_;
  WallTime next_interval_;
  WallTime next_try_;
  Duration longest_{};
  std::int64_t served_end_ms_ = 0;  // A job that is not requeued gets one checkpoint for its end.
};

}  // namespace davit::ckpt::program
