#pragma once

#include "common/text.h"
#include "daemon/store/database.h"

namespace davit::manager {

// Copies into a restored database all that the one at `from` forbids: revocations, limits, drains,
// and versions that are withdrawn or used up. Each is read by itself, since `from` may be damaged.
// Returns a warning for each that it could not read.
Strings carry_over(const Path& from, Sql& to);

// For when that database is unreadable: the limits and versions that the snapshot has.
void carry_over_snapshot(std::string_view snapshot, Sql& to);

}  // namespace davit::manager
