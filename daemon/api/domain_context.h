#pragma once

#include "daemon/api/server.h"
#include "daemon/domain.h"

namespace davit::manager {

DomainContext domain_context(const Manager& manager);

}  // namespace davit::manager
