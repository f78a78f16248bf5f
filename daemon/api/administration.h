// An administrator's changes, from the store to the point where they have taken effect.
// Each returns warnings: what is stored but not in force yet, and why.
#pragma once

#include "daemon/api/server.h"
#include "daemon/store/drain_tables.h"

namespace davit::manager {

// Waits until the nodes have their latest directives.
Strings await_agents(const Manager& manager, const Strings& nodes);

Result<Operation> cancel_operation(const Manager& manager, std::int64_t id,
                                   const std::string& actor);

Result<Strings> set_node_drains(const Manager& manager, const Strings& nodes,
                                const DrainChange& change);
// Refuses all if one has an agent that is up, a lease of a running job, or a running operation.
Result<Strings> forget_nodes(const Manager& manager, const Strings& nodes,
                             const std::string& actor);
Result<Strings> set_card_drains(const Manager& manager, std::span<const CardId> cards,
                                const DrainChange& change);

}  // namespace davit::manager
