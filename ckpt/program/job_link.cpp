#include "ckpt/program/job_link.h"

#include "common/ipc/agent_calls.h"

namespace davit::ckpt::program {

Result<> JobLink::ask(bool at_once, const std::string& obstacle) {
  if (!job_) return {};
  const auto answer =
      call_agent(run_dir_, local::kWatchProgram,
                 {*job_, percent_encoded(folder_.native()), at_once, obstacle}, now() + 10s);
  if (!answer && answer.error().kind == ErrorKind::denied) news_.ending = news_.started_at_ms != 0;
  news_ = TRY(answer);
  return {};
}

Result<> JobLink::refresh(bool at_once) { return ask(at_once, ""); }

void JobLink::refuse_move(const std::string& cause) {
  std::ignore = ask(false, printable(cause));
  news_.move_until_ms = 0;
}

Result<> JobLink::requeue(local::RequeueCause cause) const {
  if (!job_ || !news_.requeueable) return fail("the job may not be requeued");
  TRY(call_agent(run_dir_, local::kRequeueProgram, {*job_, cause}, now() + 1min));
  return {};
}

}  // namespace davit::ckpt::program
