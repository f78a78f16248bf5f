// What several commands show of nodes and cards.
#pragma once

#include "cli/client.h"
#include "cli/output.h"

namespace davit::cli {

Json card_json(const v1::Node& node, const v1::Card& card);
Table card_table(const google::protobuf::RepeatedPtrField<v1::Node>& nodes);

// "up", "draining", "drained" or "down".
std::string node_state(const v1::Node& node);
std::string node_reason(const v1::Node& node);

// Shows progress on standard error until every step has ended, then each card's result.
// Fails if a step did.
Result<> watch_operation(const Arguments& arguments, const Admin& admin, v1::Operation operation);

}  // namespace davit::cli
