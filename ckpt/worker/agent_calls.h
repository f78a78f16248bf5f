// The library's calls to the agent. Each has the member "job".
#pragma once

#include <memory>

#include "ckpt/config/config.h"
#include "ckpt/worker/node_agent.h"

namespace davit::ckpt {

namespace call {
// {caches, umask}. The answer carries the worker's socket.
inline constexpr const char* kStartWorker = "ckpt.start_worker";
// Answers {ends_at_ms, moving}.
inline constexpr const char* kNews = "ckpt.news";
inline constexpr const char* kReadyToMove = "ckpt.ready_to_move";

// From the CLI to the manager, and from that to the agents.
inline constexpr const char* kMigrate = "ckpt.migrate";
inline constexpr const char* kProgress = "ckpt.progress";
inline constexpr const char* kMove = "ckpt.move";
}  // namespace call

// Null outside a job, and on a node without an agent.
std::unique_ptr<NodeAgent> find_agent(const Environment& environment);

}  // namespace davit::ckpt
