// Slurm kills all that is left of a batch step as soon as its script has ended, which a shell does
// at the first SIGTERM. Through this the plugin lets `davit ckpt run` finish a checkpoint first.
//
// The socket has an abstract name, so anybody can connect. A connection is only a reason to ask the
// agent about the job.
#pragma once

#include "common/model/launch_files.h"

namespace davit {

// The socket does not block.
Result<Fd> listen_for_script_end(const RunDir& run_dir, JobId job);
// If a process of `user` listens, waits until it closes the connection.
void announce_script_end(const RunDir& run_dir, JobId job, uid_t user, Duration patience);

}  // namespace davit
