// The first and last steps of a job's prolog, which the agent shares with its stand-in.
#pragma once

#include "batch/batch_system.h"
#include "batch/request.h"
#include "common/model/launch_files.h"

namespace davit::agent {

struct StartingJob {
  batch::Job job;
  batch::Request request;
};

class Prolog {
 public:
  Prolog(batch::BatchSystem& batch, RunDir run_dir, std::string node)
      : batch_(batch), run_dir_(std::move(run_dir)), node_(std::move(node)) {}

  // Asks Slurm about the job, and returns it unless its request cannot be read, which refuses it.
  // Fails only if Slurm did not answer, or the job's file could not be written.
  Result<std::optional<StartingJob>> receive(JobId id, Instant deadline) const;
  Result<> admit_without_cards(const StartingJob& starting) const;

  // What the job's file says before anything is known of its cards.
  static JobFile job_file(const batch::Request& request);
  // The job fails with this cause, since it would fare no better elsewhere.
  Result<> fail_job(const batch::Job& job, const std::string& cause) const;
  // The job is requeued. One that cannot be, such as srun's, fails with this cause.
  Result<> requeue_job(const batch::Job& job, const std::string& cause) const;
  // No further task of the job starts on this node.
  Result<> block_tasks(JobId id, const std::string& cause, bool forgotten = false) const;

 private:
  void stop_other_nodes(const batch::Job& job, const std::string& cause) const;

  batch::BatchSystem& batch_;
  RunDir run_dir_;
  std::string node_;
};

}  // namespace davit::agent
