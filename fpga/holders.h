// Nothing revokes an open descriptor, so a card is not free while a process still has one.
#pragma once

#include <sys/types.h>

#include <span>

#include "common/launch_files.h"

namespace davit::fpga {

struct Holder {
  pid_t pid = 0;
  uid_t user = 0;
};

// The processes that have one of `devices` open or mapped, under whatever path.
std::vector<Holder> find_holders(std::span<const DeviceFile> devices);

}  // namespace davit::fpga
