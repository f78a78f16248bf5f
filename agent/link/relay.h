#pragma once

#include "agent/fpga/images/catalog.h"
#include "agent/link/local_handlers.h"
#include "agent/state/node_store.h"
#include "rpc/dialer.h"

namespace davit::agent {

// Passes users' calls on to the manager, with their uid.
void relay_to_manager(LocalHandlers& handlers, rpc::Dialer& manager);
// On a host without a manager, the agent says itself what `davit card list` and `fw list` show.
void answer_as_lone_host(LocalHandlers& handlers, const std::string& node, const NodeStore& store,
                         const Catalog& catalog);

}  // namespace davit::agent
