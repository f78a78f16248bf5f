#pragma once

#include "daemon/api/server.h"
#include "daemon/domain.h"

namespace davit::manager {

Result<> start_domains(const Manager& manager, const Domains& domains, CallTable& calls);

}  // namespace davit::manager
