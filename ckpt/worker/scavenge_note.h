// How a run that has no worker tells the agent, which may be down, of a cache to scavenge.
//
// A note is a symbolic link in RUN_DIR/ckpt, named JOB.UID.UMASK.TOKEN, whose text is the cache's
// path. So the kernel vouches for its author, and root reads it without opening anything.
#pragma once

#include "common/model/launch_files.h"

namespace davit::ckpt {

inline Path notes_folder(const RunDir& run_dir) { return run_dir.path() / "ckpt"; }

inline std::string note_name(std::uint32_t job, uid_t user, int umask, std::uint64_t token) {
  return fmt::format("{}.{}.{}.{:08x}", job, user, umask, token);
}

}  // namespace davit::ckpt
