#include "batch/slurm_step.h"

#include "batch/slurm_release.h"

namespace davit::batch {

StepKind kind_of(StepId id) {
  if (id.step <= SLURM_MAX_NORMAL_STEP_ID) return StepKind::srun;
  if (id.step == SLURM_BATCH_SCRIPT) return StepKind::script;
  return id.step == SLURM_EXTERN_CONT ? StepKind::ssh : StepKind::other;
}

Result<std::optional<Strings>> resources_of_step(StepId id) {
  using Steps = job_step_info_response_msg_t;
  Steps* message = nullptr;
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 11, 0)
  slurm_step_id_t step{.job_id = number(id.job), .step_het_comp = NO_VAL, .step_id = id.step};
  const int status = slurm_get_job_steps(&step, &message, SHOW_ALL);
#else
  const int status = slurm_get_job_steps(0, number(id.job), id.step, &message, SHOW_ALL);
#endif
  if (status != SLURM_SUCCESS) {
    return fail("Slurm does not say how many cards the step has: {}", slurm_strerror(errno));
  }
  const std::unique_ptr<Steps, void (*)(Steps*)> owned(message,
                                                       slurm_free_job_step_info_response_msg);
  if (message->job_step_count == 0) return std::nullopt;
  const job_step_info_t& info = message->job_steps[0];
  Strings lists;
  for (const char* list :
       {info.tres_per_node, info.tres_per_step, info.tres_per_socket, info.tres_per_task}) {
    if (list != nullptr) lists.emplace_back(list);
  }
  return lists;
}

Result<> requeue_job_of(StepId id) {
  if (slurm_requeue(compat::argument(id.job), JOB_RUNNING) == SLURM_SUCCESS) return {};
  return fail("Slurm does not requeue the job: {}", slurm_strerror(errno));
}

}  // namespace davit::batch
