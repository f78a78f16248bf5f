// An administrator's changes, from the store to the point where they have taken effect.
// Each returns warnings: what is stored but not in force yet, and why.
#pragma once

#include "daemon/api/server.h"
#include "daemon/store/drain_tables.h"

namespace davit::manager {

struct FirmwareOutcome {
  Catalog::Added added;
  Strings warnings;
};

// On return, jobs can ask for it.
Result<FirmwareOutcome> add_firmware(const Manager& manager, const Catalog::Addition& addition);
// Refuses while a job has this version, since that job could never start again.
Result<FirmwareId> remove_firmware(const Manager& manager, const FirmwareId& id,
                                   const std::string& actor);

Result<Strings> limit_firmware(const Manager& manager, const std::string& name,
                               const Limits& limits, const std::string& actor);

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
