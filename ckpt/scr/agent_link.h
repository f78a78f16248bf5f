// The library's way to its node's agent.
#pragma once

#include <memory>

#include "ckpt/config/config.h"
#include "ckpt/worker/node_agent.h"

namespace davit::ckpt {

// Null outside a job, and on a node without an agent.
std::unique_ptr<NodeAgent> find_agent(const Environment& environment);

}  // namespace davit::ckpt
