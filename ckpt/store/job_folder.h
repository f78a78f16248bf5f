// Where `davit ckpt run` keeps a job's checkpoints. See docs/checkpoint-format.md.
#pragma once

#include "ckpt/store/prefix.h"

namespace davit::ckpt {

// Holds a folder for each of this user's jobs, named by its id.
Path jobs_folder(const Path& prefix);

// Makes it the working directory, and creates it first if need be. Whoever can write a checkpoint
// can run code as its user, so this refuses a folder that is not this user's alone.
Result<> enter_jobs_folder(const Path& prefix);

// For a job that has ended for good. Its folder stays if there is a checkpoint to go on from.
Result<> forget_job(const Path& job_folder);

}  // namespace davit::ckpt
