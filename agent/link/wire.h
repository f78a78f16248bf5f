// Between the agent's own types and the manager's protocol.
#pragma once

#include "agent/state/node_state.h"
#include "davit/v1/agent.pb.h"

namespace davit::agent {

v1::Card card_to_wire(const fpga::Card& card);
CatalogListing catalog_from_wire(const v1::Directive& directive);
// Sets the card's drain and its order.
void apply_directive(const v1::Directive& directive, fpga::Card& card);

}  // namespace davit::agent
