// Workers talk to each other directly, since a relay through the agents would copy each byte four
// more times. TLS 1.3 with the run's own key keeps out everyone else, the same user's other jobs
// too.
#pragma once

#include <memory>
#include <set>

#include "ckpt/worker/protocol.h"
#include "common/clock.h"

namespace davit::ckpt {

struct MeshListener {
  // On a free port of the first address that `host` resolves to.
  static Result<MeshListener> open(const std::string& host);
  Fd socket;
  Greeting greeting;
};

// Those that it needs for the collectives, which go through worker 0.
std::set<int> star_of(const WorkerSetup& setup);
// The workers that this one ever exchanges anything with.
std::set<int> neighbours_of(const WorkerSetup& setup);

// The listener is closed once all of `neighbours` are connected.
Result<std::unique_ptr<Transport>> join_mesh(MeshListener listener, const WorkerSetup& setup,
                                             const std::set<int>& neighbours, Instant deadline);

}  // namespace davit::ckpt
