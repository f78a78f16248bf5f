// What tables do to the traffic that a site's policy and partitions put on SLs.
#pragma once

#include "ib_qos/plan.h"

namespace davit::ib {

// For a change from the tables `before` to those of `plan`. They may be the same.
Findings check_uses(const std::vector<SlUse>& uses, const Classes& classes, const TableKeys& before,
                    const Plan& plan);

}  // namespace davit::ib
