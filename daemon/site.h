#pragma once

#include "daemon/part.h"
#include "daemon/server.h"

namespace davit::manager {

Result<> start_parts(const Manager& manager, const Parts& parts, CallTable& calls);

}  // namespace davit::manager
