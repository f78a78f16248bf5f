// The lines of the snapshot that lua/classes.lua reads. docs/infiniband.md has their format.
#pragma once

#include "daemon/domain.h"
#include "ib_qos/classes.h"

namespace davit::manager {

// Asks the name service, which can be slow. Names that it does not know go into `unknown`.
std::string rule_lines(const ib::Classes& classes, Strings& unknown);

std::string placement_lines(const ib::Classes& classes,
                            const std::map<std::string, v1::DomainStatuses>& statuses);

}  // namespace davit::manager
