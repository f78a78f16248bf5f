#pragma once

#include <functional>

#include "common/model/launch_files.h"

namespace davit::plugin {

// Whether one part of a command line gives the option both values. A later value may well replace
// one from a script, or from an earlier part of a heterogeneous job.
bool gives_both(const Strings& words, std::string_view option, const std::string& one,
                const std::string& other);

// The cards of the job that a step's --fpga-fw means. Fails if it names a firmware that none holds.
Result<Strings> cards_named(const JobFile& job, const std::string& firmware);

// Firmware and class belong to the job. A step may repeat them, but not ask for others.
Result<> check_step_options(const JobFile& job, const std::optional<std::string>& firmware,
                            const std::optional<std::string>& service_level);

struct Variable {
  const char* name;
  std::optional<std::string> value;  // None means unset.
};

inline constexpr const char* kPreloadName = "davit-ib-preload.so";

// Also unsets what the task would inherit from another job that submitted this one. `preload` is
// empty if the node has none to give.
std::vector<Variable> task_environment(const JobFile& job,
                                       const std::function<std::string(const char*)>& inherited,
                                       const Path& preload = {});

}  // namespace davit::plugin
