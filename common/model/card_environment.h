#pragma once

#include "common/model/launch_files.h"

namespace davit {

// What the card at this position among the job's holds.
CardImage image_on(const JobFile& job, std::size_t position);

// The variables that tell a program about `cards`, which are some of its job's. One without a
// value is to be unset.
std::vector<std::pair<const char*, std::optional<std::string>>> card_variables(
    const JobFile& job, const Strings& cards);

}  // namespace davit
