// What a program learns of its job from the node's agent, and asks of it.
#pragma once

#include "common/ipc/agent_methods.h"

namespace davit::ckpt::program {

// Outside a job, or while the agent is down, there is simply no news.
class JobLink {
 public:
  // `folder` is for the agent to remove when the job has ended for good.
  JobLink(RunDir run_dir, std::optional<JobId> job, Path folder)
      : run_dir_(std::move(run_dir)), job_(job), folder_(std::move(folder)) {}

  const local::ProgramNews& news() const { return news_; }
  // With `at_once`, the agent asks Slurm rather than tell what it has heard lately.
  Result<> refresh(bool at_once);
  // For the administrator who asked for the move.
  void refuse_move(const std::string& cause);
  Result<> requeue(local::RequeueCause cause) const;

 private:
  Result<> ask(bool at_once, const std::string& obstacle);

  RunDir run_dir_;
  std::optional<JobId> job_;
  Path folder_;
  local::ProgramNews news_;
};

}  // namespace davit::ckpt::program
