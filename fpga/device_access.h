#pragma once

#include <sys/types.h>

#include <optional>
#include <set>

#include "common/os/files.h"

namespace davit::fpga {

// Lets root and `user`, if given, open `device`, and nobody else. Root stays the owner, since an
// owner's chmod would outlive the lease. Changes nothing if that is already so.
Result<> restrict_device(const Path& device, std::optional<uid_t> user);

// Lets root and `readers` read the file, and nobody else.
Result<> restrict_file(const Path& file, const std::set<uid_t>& readers);

struct DeviceAccess {
  uid_t owner = 0;
  gid_t group = 0;
  std::string acl;  // As text, with numbers for names. It includes the mode.
};
Result<DeviceAccess> access_of(const Path& device);
Result<> set_access(const Path& device, const DeviceAccess& access);

}  // namespace davit::fpga
