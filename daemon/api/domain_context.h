#pragma once

#include "daemon/api/server.h"
#include "daemon/domain.h"

namespace davit::manager {

Result<> start_parts(const Manager& manager, const Parts& parts, CallTable& calls);

}  // namespace davit::manager
