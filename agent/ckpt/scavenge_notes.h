// The agent's side of ckpt/worker/scavenge_note.h.
#pragma once

#include "agent/ckpt/worker_process.h"

namespace davit::agent::checkpoints {

// What one user has left for one job.
struct ScavengeNotes {
  std::uint32_t job = 0;
  Account account;  // With only the group that the job ran in.
  Strings caches;   // On the user's word.
  std::vector<Path> files;
};

// Removes whatever is no note of its owner's. A job's notes beyond a limit are left for next time.
std::vector<ScavengeNotes> read_notes(const Path& folder);

}  // namespace davit::agent::checkpoints
