#pragma once

#include "ckpt/store/prefix.h"
#include "common/periodic_thread.h"

namespace davit::ckpt {

// Tells the next run, for as long as it lives, that more may still arrive in the prefix.
class PendingScavenge {
 public:
  explicit PendingScavenge(const Prefix& prefix);
  PendingScavenge(const PendingScavenge&) = delete;
  ~PendingScavenge();

 private:
  Path path_;
  PeriodicThread heartbeat_;
};

// Returns false if some are still at work at the deadline. Dead ones are not waited for.
bool await_scavengers(const Prefix& prefix, Instant deadline);

}  // namespace davit::ckpt
