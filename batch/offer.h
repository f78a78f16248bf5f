#pragma once

#include <map>
#include <set>

#include "common/model/names.h"
#include "common/text.h"

namespace davit::batch {

// Cards by board. Boards with none are left out.
using CardCounts = std::map<std::string, int>;

// Davit's part of what a node advertises.
struct Offer {
  std::set<std::string> features;
  CardCounts cards;
  // Features that the node would have after a shell change. Jobs that need one wait.
  std::set<std::string> possible;
  bool operator==(const Offer&) const = default;
};

// The node's cards can run the firmware.
std::string can_run_feature(const FirmwareId& firmware);
// One of the node's cards holds it.
std::string loaded_feature(const FirmwareId& firmware);
// Whether a constraint has a term of that kind.
bool names_loaded_firmware(std::string_view constraint);

// The constraint with the features of `to` in place of those of `from`.
std::string with_version(std::string_view constraint, const FirmwareId& from, const FirmwareId& to);
// The node is in the zone.
std::string zone_feature(const std::string& zone);
// All of a board's cards in the node have the shell.
std::string shell_feature(const std::string& shell);
// Whether the feature depends on what the cards hold.
bool is_firmware_feature(std::string_view feature);
// The node's port carries the service level.
std::string service_level_feature(int level);
bool is_service_level_feature(std::string_view feature);

bool is_own_feature(std::string_view feature);
// Davit's features in a comma-separated list, or in a constraint.
std::set<std::string> own_features(std::string_view list);
// `list` with the site's features kept and Davit's replaced by `own`.
std::string merge_features(std::string_view list, const std::set<std::string>& own);

}  // namespace davit::batch
