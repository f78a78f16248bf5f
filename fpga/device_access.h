#pragma once

#include <sys/types.h>

#include <optional>
#include <set>

#include "common/files.h"

namespace davit::fpga {

// Lets root and `user`, if given, open `device`, and nobody else. Root stays the owner, since an
// owner's chmod would outlive the lease. Changes nothing if that is already so.
Result<> restrict_device(const Path& device, std::optional<uid_t> user);

// Lets root and `readers` read the file, and nobody else.
Result<> restrict_file(const Path& file, const std::set<uid_t>& readers);

}  // namespace davit::fpga
