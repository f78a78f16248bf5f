// What differs between the releases of libslurm.
#pragma once

#include <slurm/slurm.h>
#include <slurm/slurm_version.h>
#include <unistd.h>

#include "batch/batch_system.h"

static_assert(SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(22, 5, 0), "Davit needs Slurm 22.05");

// Every release exports these, and none declares them.
extern "C" {
char* slurm_job_state_string(std::uint32_t state);
void slurm_free_will_run_response_msg(will_run_response_msg_t* response);
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(24, 5, 0)
const char* slurm_job_state_reason_string(job_state_reason reason);
#else
char* slurm_job_reason_string(job_state_reason reason);
#endif
}

namespace davit::batch::compat {

#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 11, 0)
inline slurm_step_id_t whole_job(JobId id) {
  return {.sluid = 0, .job_id = number(id), .step_het_comp = NO_VAL, .step_id = NO_VAL};
}
inline JobId id_of(const slurm_job_info_t& info) { return JobId{info.step_id.job_id}; }
inline void address(job_desc_msg_t& update, JobId id) { update.step_id = whole_job(id); }
inline int complete_job(JobId id, std::uint32_t status) {
  slurm_step_id_t job = whole_job(id);
  return slurm_complete_job(&job, status);
}
#else
inline JobId id_of(const slurm_job_info_t& info) { return JobId{info.job_id}; }
inline void address(job_desc_msg_t& update, JobId id) { update.job_id = number(id); }
inline int complete_job(JobId id, std::uint32_t status) {
  return slurm_complete_job(number(id), status);
}
#endif

// `argument` is a job as slurm_load_job, slurm_requeue and their like take it.
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(26, 5, 0)
inline slurm_step_id_t argument(JobId id) { return whole_job(id); }
inline void free_conf(slurm_conf_t* conf) { slurm_free_conf(conf); }
inline void sign_reason(update_node_msg_t& /*update*/) {}
#else
inline std::uint32_t argument(JobId id) { return number(id); }
inline void free_conf(slurm_conf_t* conf) { slurm_free_ctl_conf(conf); }
inline void sign_reason(update_node_msg_t& update) { update.reason_uid = ::getuid(); }
#endif

inline const char* reason_name(std::uint32_t reason) {
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(24, 5, 0)
  return slurm_job_state_reason_string(static_cast<job_state_reason>(reason));
#else
  return slurm_job_reason_string(static_cast<job_state_reason>(reason));
#endif
}

inline std::uint16_t prolog_timeout(const slurm_conf_t& conf) {
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 5, 0)
  return conf.prolog_timeout;
#else
  return conf.prolog_epilog_timeout;
#endif
}

}  // namespace davit::batch::compat
