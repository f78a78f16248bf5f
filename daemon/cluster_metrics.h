#pragma once

#include "common/metrics.h"
#include "daemon/history.h"
#include "daemon/server.h"

namespace davit::manager {

// Nothing here is by card, since the agents have that, and none of it asks Slurm or an agent.
void measure_cluster(const Manager& manager, const History& history, Metrics& metrics);

}  // namespace davit::manager
