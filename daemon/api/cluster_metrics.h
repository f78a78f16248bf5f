#pragma once

#include "common/metrics.h"
#include "daemon/api/server.h"
#include "daemon/usage/history.h"

namespace davit::manager {

// Nothing here is by card, since the agents have that, and none of it asks Slurm or an agent.
void measure_cluster(const Manager& manager, const History& history, Metrics& metrics);

}  // namespace davit::manager
