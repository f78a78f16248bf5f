#include <cstdlib>

#include "common/os/subprocess.h"
#include "spank_plugin/hooks.h"

namespace davit::plugin {

Result<> examine_own_image(spank_t spank, const Arguments& /*arguments*/) {
  const spank_context_t context = spank_context();
  const bool is_a_step = context == S_CTX_LOCAL && std::getenv("SLURM_JOB_ID") != nullptr;
  if ((context != S_CTX_ALLOCATOR && context != S_CTX_LOCAL) || is_a_step) return {};
  const std::string file = remembered_options().firmware.value_or("");
  if (file.find('/') == std::string::npos) return {};

  const Path helper = TRY(program_beside_plugin("davit-own-image"));
  const Finished examined = TRY(run_command({{helper, "describe", file}}, now() + 10min));
  // A job that waits for its build is right to name a file that is not there, and only davit.lua
  // knows whether this one does.
  std::error_code ignored;
  const Path path = std::filesystem::absolute(file, ignored).lexically_normal();
  const std::string facts =
      examined.status == 0 ? examined.out
                           : fmt::format("unreadable:{}:{}", percent_encoded(trim(examined.err)),
                                         percent_encoded(path.native()));
  if (spank_job_control_setenv(spank, "DAVIT_OWN_IMAGE", facts.c_str(), 1) != ESPANK_SUCCESS) {
    return fail("cannot pass the image's description on to Slurm");
  }
  return {};
}

}  // namespace davit::plugin
