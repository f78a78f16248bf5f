// Slurm's notation for sets of hosts: n[1-4,7],login.
#pragma once

#include "common/result.h"
#include "common/text.h"

namespace davit {

inline constexpr std::size_t kMostHosts = 100000;

// Keeps the order given, and drops repeats.
Result<Strings> expand_hostlist(std::string_view list);
std::string compress_hostlist(Strings hosts);

// Puts n2 before n10.
bool host_less(std::string_view a, std::string_view b);

// Splits at the commas that are outside brackets and parentheses.
Strings split_outside_brackets(std::string_view list);

}  // namespace davit
