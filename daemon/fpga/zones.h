#pragma once

#include <set>
#include <span>

#include "common/config.h"
#include "daemon/nodes/model.h"
#include "fpga/shell.h"

namespace davit::manager {

// A set of nodes, and what may be done to their cards.
struct Zone {
  std::string name = "default";
  std::set<std::string> nodes;  // Empty for all that no other zone has.
  bool is_default = false;      // For jobs that name no zone.
  bool own_images = false;

  bool auto_flash = false;
  std::optional<Strings> flash_accounts;  // Without it, every account.
  int reboots_at_once = 1;
  Duration shell_min_stay = 1h;
  Duration drain_timeout = 24h;
  Duration flash_timeout = 30min;
  Duration reboot_timeout = 30min;
  bool operator==(const Zone&) const = default;
};

struct Zones {
  std::vector<Zone> list{Zone()};   // One of them has no nodes of its own.
  std::vector<fpga::Shell> shells;  // All that may be flashed.

  const Zone& of(const std::string& node) const;
  // Whether jobs have to be kept inside their zones.
  bool fenced() const { return list.size() > 1; }
  const fpga::Shell* shell(std::string_view name) const;
};

// For jobs that name none: the one that is marked, or else the one of all other nodes if it has
// cards, or else the first.
const Zone& default_zone(std::span<const Node> nodes, const Zones& zones);
// By name: those that cards have, and those that may be flashed.
std::map<std::string, fpga::Shell> known_shells(std::span<const Node> nodes, const Zones& zones);

void read_zones(ConfigTable& root, Zones& zones);

}  // namespace davit::manager
