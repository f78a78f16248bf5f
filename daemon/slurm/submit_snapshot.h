#pragma once

#include <span>

#include "common/os/accounts.h"
#include "daemon/fpga/catalog.h"
#include "daemon/nodes/model.h"
#include "daemon/settings.h"
#include "daemon/slurm/repair_policy.h"

namespace davit::manager {

// All that davit.lua needs to judge a submission, in the format of docs/formats.md. It counts
// cards whatever their state, so that a passing fault does not change what can be asked for.
std::string snapshot_text(std::span<const Firmware> catalog, std::span<const Node> nodes,
                          std::span<const ServiceClass> classes, const Zones& zones = {},
                          bool enforces_accounts = false);
// Only for a restore over an unreadable database.
std::string bits_text(std::span<const Firmware> catalog, const RemovedVersions& removed);
std::string limits_text(const std::map<std::string, Limits>& limits, bool enforces_accounts,
                        const std::function<Group(const std::string&)>& look_up);

// Which nodes with cards have each of the site's own features.
std::string site_feature_lines(const SlurmNodes& slurm);

// Adds the line by which davit.lua tells that it has read this snapshot before.
std::string with_digest(std::string snapshot);

}  // namespace davit::manager
