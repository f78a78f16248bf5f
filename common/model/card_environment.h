#pragma once

#include "common/model/launch_files.h"

namespace davit {

// The variables that tell a job about its cards. One without a value is to be unset.
inline std::vector<std::pair<const char*, std::optional<std::string>>> card_variables(
    const JobFile& job) {
  const auto unless_empty = [](std::string text) {
    return text.empty() ? std::nullopt : std::optional(std::move(text));
  };
  return {{"DAVIT_FPGA_BDF", unless_empty(join(job.cards, ","))},
          {"DAVIT_FPGA_FW", unless_empty(job.firmware.name)},
          {"DAVIT_FPGA_IMAGE", unless_empty(job.image)},
          {"DAVIT_FPGA_FILES", unless_empty(job.files)},
          {"DAVIT_FPGA_SLOTS", unless_empty(job.slots)}};
}

}  // namespace davit
