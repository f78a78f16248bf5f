// What several commands show of nodes and cards.
#pragma once

#include "cli/framework/client.h"
#include "cli/framework/output.h"

namespace davit::cli {

Json card_json(const v1::Node& node, const v1::Card& card);
Table card_table(const google::protobuf::RepeatedPtrField<v1::Node>& nodes);

// "up", "draining", "drained" or "down".
std::string node_state(const v1::Node& node);
std::string node_reason(const v1::Node& node);

Json firmware_json(const v1::Firmware& firmware);

// Shows progress on standard error until they have ended, then the results. Fails unless all are
// done. Only shell changes come several at a time.
Result<> watch_operations(const Arguments& arguments, const Connection& admin,
                          std::vector<v1::Operation> operations);

}  // namespace davit::cli
