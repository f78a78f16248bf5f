#pragma once

#include "common/os/files.h"
#include "common/text.h"

namespace davit::fpga {

struct UnclaimedFpga {
  std::string description;  // What and where it is, and which kernel driver has it.
  std::string need;
};

// One for each card on the PCI bus that none of Davit's drivers has taken. `claimed` are the
// addresses of the agent's cards.
std::vector<UnclaimedFpga> unclaimed_fpgas(const Path& sysfs, const Strings& claimed);

}  // namespace davit::fpga
