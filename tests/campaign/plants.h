// Ways to make the real agent break a promise, which show that the checker notices. The product
// has no switch for this, so each falsifies the agent's stored state while the agent is down.
#pragma once

#include "tests/campaign/workload.h"

namespace davit::test::campaign {

void plant_double_grant(const Stage& stage, Workload& workload);
void plant_skipped_wipe(const Stage& stage, Workload& workload);
// This one opens the cache's files instead, while the agent is down.
void plant_open_image(const Stage& stage, Workload& workload);

}  // namespace davit::test::campaign
