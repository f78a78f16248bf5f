// Nothing revokes an open descriptor, so a card is not free while a process still has one.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <span>

#include "common/clock.h"
#include "common/model/launch_files.h"

namespace davit::fpga {

struct Holder {
  pid_t pid = 0;
  uid_t user = 0;
};

using FileTest = std::function<bool(const struct statx&)>;

FileTest is_one_of(std::vector<DeviceFile> devices);

// The processes that have such a file open or mapped, under whatever path.
// The search takes time for every process, so it can leave out those of root that began before a
// given `time_since_boot`.
std::vector<Holder> find_holders(const FileTest& wanted, Duration root_since = {});
Duration time_since_boot();

// Kills the process only if it is still that user's and still has such a file: its id may be
// another's by now. Returns whether it did.
bool kill_holder(const Holder& holder, const FileTest& wanted);

}  // namespace davit::fpga
