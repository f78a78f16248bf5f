// What administrators have taken out of service. These functions only store it: the reconciler
// takes a node's drain to Slurm, and a directive takes a card's to its agent.
#pragma once

#include <map>
#include <span>

#include "daemon/nodes/node_registry.h"

namespace davit::manager {

// No reason means resume. An unknown node or card fails the whole call.
struct DrainChange {
  std::optional<std::string> reason;
  std::string actor;
};

Result<> change_node_drains(Database& database, const NodeRegistry& registry, const Strings& nodes,
                            const DrainChange& change);
Result<> change_card_drains(Database& database, const NodeRegistry& registry,
                            std::span<const CardId> cards, const DrainChange& change);

Result<std::vector<NodeDrain>> node_drains(Database& database);
// Unless the node has been drained again.
Result<> forget_lifted_drain(Database& database, const std::string& node);
// PCI address to reason.
Result<std::map<std::string, std::string>> card_drains(Database& database, const std::string& node);
// The same by node, for all.
using CardDrains = std::map<std::string, std::map<std::string, std::string>>;
Result<CardDrains> card_drains(Database& database);

}  // namespace davit::manager
