#pragma once

#include "common/text.h"
#include "daemon/store/database.h"

namespace davit::manager {

// Copies into a restored database all that the one at `from` forbids: revocations, limits, drains,
// and versions that are withdrawn or used up. Each is read by itself, since `from` may be damaged.
// Returns a warning for each that it could not read.
Strings carry_over(const Path& from, Sql& to);

// For when that database is unreadable: the limits that the manager last told davit.lua of.
void carry_limits_of_snapshot(std::string_view snapshot, Sql& to);

}  // namespace davit::manager
