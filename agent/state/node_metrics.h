#pragma once

#include "agent/settings.h"
#include "agent/state/node_state.h"

namespace davit::agent {

// From what the workers last read, so a scrape never touches a card.
void measure_node(const NodeState& state, const CardSettings& settings, Metrics& metrics);

}  // namespace davit::agent
