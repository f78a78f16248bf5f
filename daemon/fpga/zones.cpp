#include "daemon/fpga/zones.h"

#include "common/hostlist.h"
#include "common/model/names.h"
#include "daemon/slurm/repair_policy.h"

namespace davit::manager {
namespace {

constexpr std::size_t kMostTables = 1000;
constexpr std::size_t kMostZonedNodes = 100000;

Zone read_zone(ConfigTable& table) {
  Zone zone;
  table.require("name");
  table.read("name", zone.name);
  table.check("name", check_name("zone name", zone.name));
  std::string nodes;
  table.read("nodes", nodes);
  if (!nodes.empty()) {
    table.check("nodes", expand_hostlist(nodes).map([&](const Strings& names) {
      zone.nodes.insert(names.begin(), names.end());
    }));
  }
  table.read("default", zone.is_default);
  table.read("own_images", zone.own_images);
  table.read("auto_flash", zone.auto_flash);
  table.read("flash_accounts", zone.flash_accounts);
  for (const std::string& account : zone.flash_accounts.value_or(Strings())) {
    table.check("flash_accounts", check_name("account", account));
  }
  if (zone.flash_accounts && zone.flash_accounts->empty()) {
    table.check("flash_accounts", fail("to allow no account, set auto_flash = false"));
  }
  table.read("reboots_at_once", zone.reboots_at_once, 1, 10000);
  table.read("shell_min_stay", zone.shell_min_stay);
  // A shell change is forgotten after a week.
  if (zone.shell_min_stay > 7 * 24h) table.check("shell_min_stay", fail("must be at most 7d"));
  table.read("drain_timeout", zone.drain_timeout);
  table.read("flash_timeout", zone.flash_timeout);
  table.read("reboot_timeout", zone.reboot_timeout);
  return zone;
}

void check_against(ConfigTable& table, const Zone& zone, const Zone& other) {
  if (zone.name == other.name) table.check("name", fail("another zone has this name"));
  if (zone.is_default && other.is_default) {
    table.check("default", fail(R"(zone "{}" is the default already)", other.name));
  }
  if (zone.nodes.empty() && other.nodes.empty()) {
    table.check("nodes",
                fail(R"(this key is required, since zone "{}" has all other nodes)", other.name));
  }
  const auto shared =
      std::ranges::find_if(zone.nodes, [&](auto& node) { return other.nodes.contains(node); });
  if (shared != zone.nodes.end()) {
    table.check("nodes", fail(R"({} is in zone "{}" too)", *shared, other.name));
  }
}

void read_shell(ConfigTable& table, Zones& zones) {
  fpga::Shell shell;
  table.read("name", shell.name);
  if (table.require("name")) table.check("name", check_name("shell name", shell.name));
  if (zones.shell(shell.name) != nullptr) table.check("name", fail("it is listed twice"));
  table.read("interface_uuids", shell.interface_uuids);
  for (std::string& uuid : shell.interface_uuids) {
    uuid = lowercase(uuid);
    std::erase(uuid, '-');
  }
  zones.shells.push_back(shell);
}

}  // namespace

const Zone& Zones::of(const std::string& node) const {
  const auto named =
      std::ranges::find_if(list, [&](auto& zone) { return zone.nodes.contains(node); });
  if (named != list.end()) return *named;
  return *std::ranges::find_if(list, [](const Zone& zone) { return zone.nodes.empty(); });
}

const fpga::Shell* Zones::shell(std::string_view name) const {
  const auto found = std::ranges::find(shells, name, &fpga::Shell::name);
  return found == shells.end() ? nullptr : &*found;
}

const Zone& default_zone(std::span<const Node> nodes, const Zones& zones) {
  const bool others_have_cards = std::ranges::any_of(nodes, [&](const Node& node) {
    return !node.cards.empty() && !only_observes(node) && zones.of(node.name).nodes.empty();
  });
  return *std::ranges::max_element(zones.list, {}, [&](const Zone& zone) {
    return std::pair(zone.is_default, zone.nodes.empty() && others_have_cards);
  });
}

std::map<std::string, fpga::Shell> known_shells(std::span<const Node> nodes, const Zones& zones) {
  std::map<std::string, fpga::Shell> known;
  for (const fpga::Shell& shell : zones.shells) known[shell.name] = shell;
  for (const Node& node : nodes) {
    for (const Card& card : node.cards) {
      if (!card.shell.name.empty()) known[card.shell.name] = card.shell;
    }
  }
  return known;
}

void read_zones(ConfigTable& root, Zones& zones) {
  for (const char* key : {"shell", "zone"}) {
    if (root.tables(key).size() <= kMostTables) continue;
    root.check(key, fail("there may be at most {} of these", kMostTables));
    return;
  }
  for (ConfigTable& table : root.tables("shell")) read_shell(table, zones);
  zones.list.clear();
  std::size_t nodes = 0;
  for (ConfigTable& table : root.tables("zone")) {
    const Zone zone = read_zone(table);
    nodes += zone.nodes.size();
    if (nodes > kMostZonedNodes) {
      table.check("nodes", fail("all zones together may name at most {} nodes", kMostZonedNodes));
      break;
    }
    for (const Zone& other : zones.list) check_against(table, zone, other);
    if (zone.auto_flash && zones.shells.empty()) {
      table.check("auto_flash", fail("list the shells that may be flashed as [[shell]]"));
    }
    zones.list.push_back(zone);
  }
  if (std::ranges::any_of(zones.list, [](const Zone& zone) { return zone.nodes.empty(); })) return;
  Zone rest;
  if (std::ranges::count(zones.list, rest.name, &Zone::name) > 0) rest.name = "unzoned";
  zones.list.push_back(rest);
}

}  // namespace davit::manager
