// Nothing revokes an open descriptor, so a card is not free while a process still has one.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <span>

#include "common/model/launch_files.h"

namespace davit::fpga {

struct Holder {
  pid_t pid = 0;
  uid_t user = 0;
};

using FileTest = std::function<bool(const struct statx&)>;

// The processes that have such a file open or mapped, under whatever path.
std::vector<Holder> find_holders(const FileTest& wanted);
std::vector<Holder> find_holders(std::span<const DeviceFile> devices);

}  // namespace davit::fpga
