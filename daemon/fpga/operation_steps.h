// The steps of operations in the database: one card each.
#pragma once

#include "daemon/nodes/node_registry.h"
#include "daemon/store/database.h"

namespace davit::manager {

struct Step {
  CardId card;
  std::string bdf;
  // A step that is queued until its node's turn becomes pending, and then done or failed. Any
  // that has not ended can be skipped.
  std::string state = "queued";
  std::string detail;
  std::string digest;
  FirmwareId firmware;
  FirmwareId previous;  // What the card held.

  bool open() const { return state == "queued" || state == "pending"; }
};

void insert_step(Sql& sql, std::int64_t operation, const Step& step);
std::vector<Step> read_steps(Sql& sql, std::int64_t operation);
void skip_open_steps(Sql& sql, std::int64_t operation, const std::string& why);

// Begins as many further nodes as the operation allows, or gives the rest up after too many
// failures. An image that has loaded nowhere goes to one card at a time, an idle one if it can.
// Returns the nodes begun.
Strings begin_further_nodes(Sql& sql, std::int64_t operation, const NodeRegistry& registry);

}  // namespace davit::manager
