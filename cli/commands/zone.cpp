// The zones and shells that jobs can ask for.

#include "cli/commands/commands.h"
#include "cli/framework/client.h"
#include "cli/framework/output.h"
#include "common/hostlist.h"
#include "fpga/shell.h"

namespace davit::cli {
namespace {

struct CardGroup {
  int cards = 0;
  Strings nodes;
};

CardGroup group_cards(const v1::GetClusterResponse& cluster,
                      const std::function<bool(const v1::Node&, const v1::Card&)>& belongs) {
  CardGroup group;
  for (const v1::Node& node : cluster.nodes()) {
    const auto count =
        std::ranges::count_if(node.cards(), std::bind_front(belongs, std::cref(node)));
    group.cards += static_cast<int>(count);
    if (count > 0) group.nodes.push_back(node.name());
  }
  return group;
}

std::string yes_or_no(bool value) { return value ? "yes" : "no"; }

Strings firmware_for(const v1::GetClusterResponse& cluster, const v1::KnownShell& known) {
  const fpga::Shell shell{known.name(), to_strings(known.interface_uuids())};
  Strings names;
  for (const v1::Firmware& firmware : cluster.catalog()) {
    const auto runs = [&](const v1::Image& image) {
      return shell.runs({image.platform(), image.interface_uuid()});
    };
    if (firmware.current() && std::ranges::any_of(firmware.images(), runs))
      names.push_back(firmware.id().name());
  }
  return names;
}

struct ListZones {
  static void declare(const CommandSpec& /*command*/) {}

  static Result<> run(const Arguments& arguments) {
    const v1::GetClusterResponse cluster = TRY(query_cluster(arguments));
    Json json = Json::array();
    Table table({"ZONE", "DEFAULT", "OWN_IMAGES", "AUTO_FLASH", "CARDS", "NODELIST"});
    for (const v1::ZoneRules& zone : cluster.zones()) {
      const auto [cards, nodes] =
          group_cards(cluster, [&](auto& node, auto&) { return node.zone() == zone.name(); });
      table.add({zone.name(), yes_or_no(zone.is_default()), yes_or_no(zone.own_images()),
                 yes_or_no(zone.auto_flash()), std::to_string(cards), compress_hostlist(nodes)});
      json.push_back({{"name", zone.name()},
                      {"default", zone.is_default()},
                      {"own_images", zone.own_images()},
                      {"auto_flash", zone.auto_flash()},
                      {"cards", cards},
                      {"nodes", nodes}});
    }
    arguments.json ? print_json(json) : table.print(arguments);
    return {};
  }
};

struct ListShells {
  static void declare(const CommandSpec& /*command*/) {}

  static Result<> run(const Arguments& arguments) {
    const v1::GetClusterResponse cluster = TRY(query_cluster(arguments));
    Json json = Json::array();
    Table table({"SHELL", "BOARD", "FLASHABLE", "CARDS", "NODELIST", "FIRMWARE"});
    for (const v1::KnownShell& shell : cluster.shells()) {
      const auto [cards, nodes] =
          group_cards(cluster, [&](auto&, auto& card) { return card.shell() == shell.name(); });
      const Strings firmware = firmware_for(cluster, shell);
      table.add({shell.name(), shell.board(), yes_or_no(shell.flashable()), std::to_string(cards),
                 compress_hostlist(nodes), join(firmware, ",")});
      json.push_back({{"name", shell.name()},
                      {"board", shell.board()},
                      {"flashable", shell.flashable()},
                      {"cards", cards},
                      {"nodes", nodes},
                      {"firmware", firmware}});
    }
    arguments.json ? print_json(json) : table.print(arguments);
    return {};
  }
};

}  // namespace

void add_zone_commands(const CommandSpec& root) {
  add_command<ListZones>(root.group("zone", "List the zones"), "list",
                         "List the zones and their rules");
  add_command<ListShells>(root.group("shell", "List the shells"), "list",
                          "List the shells, and the firmware that each runs");
}

}  // namespace davit::cli
