// An administrator's changes to the catalog, from the store to the point where jobs see them.
#pragma once

#include "daemon/api/server.h"

namespace davit::manager {

struct FirmwareOutcome {
  Catalog::Added added;
  Strings warnings;
};
Result<FirmwareOutcome> add_firmware(const Manager& manager, const Catalog::Addition& addition,
                                     bool more_follow);
// Refuses while a job has this version, since that job could never start again.
Result<FirmwareId> remove_firmware(const Manager& manager, const FirmwareId& id,
                                   const std::string& actor);
// Returns warnings.
Result<Strings> limit_firmware(const Manager& manager, const std::string& name,
                               const Limits& limits, const std::string& actor);

struct VersionChange {
  std::string current;  // Empty if the name has none.
  int moved_jobs = 0;
  Strings warnings;
};
// With `move_queued`, the pending jobs that named no version get this one.
Result<VersionChange> promote_firmware(const Manager& manager, const FirmwareId& id,
                                       bool move_queued, const std::string& actor);
Result<VersionChange> retire_firmware(const Manager& manager, const FirmwareId& id,
                                      const std::string& actor);

// If the operation rolled a version out, the earlier one is promoted first. `notes` says so.
Result<Operation> roll_back_operation(const Manager& manager, std::int64_t id,
                                      const Operations::Terms& terms, Strings& notes);

std::vector<fpga::Shell> shells_within_reach(const Manager& manager);
bool runs_on_any(const Firmware& firmware, std::span<const fpga::Shell> shells);

}  // namespace davit::manager
