#include "daemon/snapshot.h"

#include <map>
#include <set>

namespace davit::manager {
namespace {

struct Supply {
  int total = 0;
  int most_on_a_node = 0;
  std::set<std::string> digests;
};

// The cards that can run `firmware`, or all if it is null. The most plentiful board comes first,
// since davit.lua takes the first that will do.
std::vector<std::pair<std::string, Supply>> supply_by_board(std::span<const Node> nodes,
                                                            const Firmware* firmware) {
  std::map<std::string, Supply> supplies;
  for (const Node& node : nodes) {
    std::map<std::string, int> on_node;
    for (const Card& card : node.cards) {
      const Image* image = firmware != nullptr ? firmware->image_for(card.shell) : nullptr;
      if (card.shell.name.empty() || (firmware != nullptr && image == nullptr)) continue;
      const std::string board = card.shell.board();
      Supply& supply = supplies[board];
      ++supply.total;
      supply.most_on_a_node = std::max(supply.most_on_a_node, ++on_node[board]);
      if (image != nullptr) supply.digests.insert(image->digest);
    }
  }
  std::vector<std::pair<std::string, Supply>> sorted(supplies.begin(), supplies.end());
  std::ranges::sort(sorted, {},
                    [](const auto& row) { return std::pair(-row.second.total, row.first); });
  return sorted;
}

}  // namespace

std::string snapshot_text(std::span<const Firmware> catalog, std::span<const Node> nodes,
                          std::span<const ServiceClass> classes) {
  std::string text = "davit-snapshot 1\n";
  for (const auto& [board, supply] : supply_by_board(nodes, nullptr)) {
    text += fmt::format("board {} {}\n", board, supply.most_on_a_node);
  }
  for (const Firmware& firmware : catalog) {
    const auto& [name, version] = firmware.id;
    text += fmt::format("firmware {} {} {}\n", name, version, firmware.current ? "current" : "old");
    for (const auto& [board, supply] : supply_by_board(nodes, &firmware)) {
      text += fmt::format("offer {} {} {} {} {}\n", name, version, board, supply.most_on_a_node,
                          fmt::join(supply.digests, ","));
    }
  }
  for (const auto& [name, service_level] : classes) {
    text += fmt::format("class {} {}\n", name, service_level);
  }
  return text;
}

}  // namespace davit::manager
