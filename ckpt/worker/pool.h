#pragma once

#include "ckpt/engine/rank_layout.h"
#include "ckpt/worker/node_agent.h"
#include "ckpt/worker/protocol.h"

namespace davit::ckpt {

// The run's workers, one on each host, as the ranks see them. The first rank of a host talks to
// its worker. All functions are collective, and all ranks get the same result.
class WorkerPool {
 public:
  // Nothing if no host has an agent. Fails if only some have, or if a worker cannot serve: with
  // `denied` if no scavenger could save the caches either.
  static Result<std::optional<WorkerPool>> start(Transport& transport, const RankLayout& layout,
                                                 NodeAgent* agent);

  // Returns at once. Each must be followed by `await`.
  void submit(const Task& task);
  Result<Report> await();

 private:
  WorkerPool(Transport& transport, Fd socket)
      : transport_(&transport), socket_(std::move(socket)) {}
  Transport* transport_;
  Fd socket_;
};

}  // namespace davit::ckpt
