#pragma once

#include <functional>

#include "common/model/launch_files.h"

namespace davit::plugin {

// Firmware and class belong to the job. A step may repeat them, but not ask for others.
Result<> check_step_options(const JobFile& job, const std::optional<std::string>& firmware,
                            const std::optional<std::string>& service_level);

struct Variable {
  const char* name;
  std::optional<std::string> value;  // None means unset.
};

// Also unsets what the task would inherit from another job that submitted this one.
std::vector<Variable> task_environment(const JobFile& job,
                                       const std::function<std::string(const char*)>& inherited);

}  // namespace davit::plugin
