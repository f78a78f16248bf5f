#include "spank_plugin/task_environment.h"

#include "common/model/service_level.h"

namespace davit::plugin {
namespace {

Failure not_the_jobs(std::string_view option, const std::string& asked, const std::string& given) {
  return fail(ErrorKind::invalid,
              "this step asks for --{}={}, but its job was given {}; "
              "give the option to sbatch or salloc",
              option, asked.substr(0, 130), given.empty() ? "none" : given);
}

}  // namespace

Result<> check_step_options(const JobFile& job, const std::optional<std::string>& firmware,
                            const std::optional<std::string>& service_level) {
  if (firmware &&
      (firmware->empty() || (*firmware != job.firmware.name && *firmware != job.firmware.text()))) {
    return not_the_jobs("fpga-fw", *firmware, job.firmware.text());
  }
  if (service_level &&
      !(job.service_level && (*service_level == job.service_class ||
                              parse_integer<int>(*service_level) == job.service_level))) {
    return not_the_jobs("ib-sl", *service_level, job.service_class);
  }
  return {};
}

std::vector<Variable> task_environment(const JobFile& job,
                                       const std::function<std::string(const char*)>& inherited) {
  std::vector<Variable> variables;
  const std::string other_jobs_level = inherited("DAVIT_IB_SL");
  for (const char* name : kServiceLevelVariables) {
    if (job.service_level) {
      variables.push_back({name, std::to_string(*job.service_level)});
    } else if (!other_jobs_level.empty() && inherited(name) == other_jobs_level) {
      variables.push_back({name, std::nullopt});
    }
  }
  return variables;
}

}  // namespace davit::plugin
