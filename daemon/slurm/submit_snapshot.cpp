#include "daemon/slurm/submit_snapshot.h"

#include <map>
#include <set>

#include "common/hostlist.h"
#include "common/sha256.h"
#include "daemon/fpga/catalog_tables.h"

namespace davit::manager {
namespace {

struct Supply {
  int total = 0;
  int most_on_a_node = 0;
  int nodes = 0;
  std::set<std::string> digests;
};

// Says under which name a card counts, if any, and with which digests.
using Classify = std::function<std::string(const Card&, std::set<std::string>& digests)>;

// The most plentiful comes first, since davit.lua takes the first that will do.
std::vector<std::pair<std::string, Supply>> tally(std::span<const Node* const> nodes,
                                                  const Classify& classify) {
  std::map<std::string, Supply> supplies;
  for (const Node* node : nodes) {
    std::map<std::string, int> on_node;
    for (const Card& card : node->cards) {
      std::set<std::string> digests;
      const std::string name = card.shell.name.empty() ? "" : classify(card, digests);
      if (name.empty()) continue;
      Supply& supply = supplies[name];
      ++supply.total;
      supply.most_on_a_node = std::max(supply.most_on_a_node, ++on_node[name]);
      supply.nodes += static_cast<int>(on_node[name] == 1);
      supply.digests.merge(digests);
    }
  }
  std::vector<std::pair<std::string, Supply>> sorted(supplies.begin(), supplies.end());
  std::ranges::sort(sorted, {},
                    [](const auto& row) { return std::pair(-row.second.total, row.first); });
  return sorted;
}

// The images of a firmware that a card with `shell` can run.
struct Fit {
  fpga::Shell shell;
  std::string board;
  std::set<std::string> digests;
};

// With each of `shells` that suits the card's board, or else with the shell that it has.
Fit fit_of(const Firmware& firmware, const fpga::Shell& own, std::span<const fpga::Shell> shells) {
  Fit fit{own, own.board()};
  for (const fpga::Shell& shell : shells.empty() ? std::span(&own, 1) : shells) {
    const Image* image = shell.board() == fit.board ? firmware.image_for(shell) : nullptr;
    if (image != nullptr) fit.digests.insert(image->digest);
  }
  return fit;
}

std::string offer_lines(std::string_view kind, const Firmware& firmware,
                        std::span<const Node* const> nodes, std::span<const fpga::Shell> shells,
                        const std::string& zone) {
  // A large cluster has thousands of cards, and few shells.
  std::vector<Fit> fits;
  const auto classify = [&](const Card& card, std::set<std::string>& digests) {
    auto fit = std::ranges::find(fits, card.shell, &Fit::shell);
    if (fit == fits.end()) fit = fits.insert(fit, fit_of(firmware, card.shell, shells));
    digests = fit->digests;
    return digests.empty() ? "" : fit->board;
  };
  std::string text;
  for (const auto& [board, supply] : tally(nodes, classify)) {
    text +=
        fmt::format("{} {} {} {} {} {} {} {}\n", kind, firmware.id.name, firmware.id.version, board,
                    supply.most_on_a_node, fmt::join(supply.digests, ","), zone, supply.nodes);
  }
  return text;
}

std::string shell_lines(std::span<const Node* const> nodes, const std::string& zone) {
  std::map<std::string, fpga::Shell> seen;
  const auto classify = [&](const Card& card, std::set<std::string>&) {
    return (seen[card.shell.name] = card.shell).name;
  };
  std::string text;
  for (const auto& [name, supply] : tally(nodes, classify)) {
    Strings uuids;
    for (const std::string& uuid : seen[name].interface_uuids)
      uuids.push_back(percent_encoded(uuid));
    text += fmt::format("shell {} {} {} {} {}\n", percent_encoded(name), seen[name].board(),
                        supply.most_on_a_node, uuids.empty() ? "-" : join(uuids, ","), zone);
  }
  return text;
}

// The nodes that have so many cards of a board.
std::string node_lines(std::span<const Node* const> nodes, const std::string& zone) {
  std::map<std::pair<std::string, std::string>, Strings> alike;
  for (const Node* node : nodes) {
    std::map<std::string, std::vector<Card>> boards;
    for (const Card& card : node->cards) {
      if (!card.shell.name.empty()) boards[card.shell.board()].push_back(card);
    }
    for (const auto& [board, cards] : boards) {
      const auto working = std::ranges::find_if(cards, &Card::in_service);
      const std::string& shell = (working != cards.end() ? *working : cards[0]).shell.name;
      alike[{fmt::format("{} {} {}", zone, board, cards.size()),
             fmt::format("{} {}", std::ranges::count_if(cards, &Card::in_service),
                         percent_encoded(shell))}]
          .push_back(node->name);
    }
  }
  std::string text;
  for (const auto& [words, names] : alike) {
    text += fmt::format("nodes {} {} {}\n", words.first, words.second, compress_hostlist(names));
  }
  return text;
}

// The firmwares that each shell runs, for a job that wants several on one node.
std::string runs_lines(std::span<const Firmware> catalog, std::span<const Node> nodes,
                       const Zones& zones) {
  std::string text;
  for (const auto& [name, shell] : known_shells(nodes, zones)) {
    Strings runs;
    for (const Firmware& firmware : catalog) {
      if (firmware.image_for(shell) != nullptr) runs.push_back(firmware.id.text());
    }
    if (!runs.empty())
      text += fmt::format("runs {} {} {}\n", percent_encoded(name), shell.board(), join(runs, ","));
  }
  return text;
}

std::string zone_lines(const Zone& zone, bool is_default, std::span<const Node* const> nodes,
                       const Zones& zones, std::span<const Firmware> catalog,
                       bool enforces_accounts) {
  // A list of no accounts, where no list would mean all.
  const std::string flash_accounts = !zone.flash_accounts ? ""
                                     : enforces_accounts  ? join(*zone.flash_accounts, ",")
                                                          : ",";
  std::string text = fmt::format("zone {} {}{}{} {}\n", zone.name, is_default ? "default" : "other",
                                 zones.fenced() ? ",fenced" : "",
                                 zone.own_images ? ",own-images" : "", flash_accounts);
  for (const auto& [board, supply] :
       tally(nodes, [](const Card& card, auto&) { return card.shell.board(); })) {
    text += fmt::format("board {} {} {}\n", board, supply.most_on_a_node, zone.name);
  }
  text += node_lines(nodes, zone.name);
  if (zone.own_images) text += shell_lines(nodes, zone.name);
  for (const Firmware& firmware : catalog) {
    text += offer_lines("offer", firmware, nodes, {}, zone.name);
    if (zone.auto_flash)
      text += offer_lines("flash-offer", firmware, nodes, zones.shells, zone.name);
  }
  return text;
}

}  // namespace

std::string snapshot_text(std::span<const Firmware> catalog, std::span<const Node> nodes,
                          std::span<const ServiceClass> classes, const Zones& zones,
                          bool enforces_accounts) {
  std::string text = "davit-snapshot 1\n";
  std::set<std::string> held;
  for (const Node& node : nodes) {
    for (const Card& card : node.cards) held.insert(card.firmware.text());
  }
  for (const Firmware& firmware : catalog) {
    const auto& [name, version] = firmware.id;
    text += fmt::format("firmware {} {} {}\n", name, version,
                        firmware.current   ? "current"
                        : firmware.retired ? "retired"
                        : firmware.staged  ? "staged"
                                           : "old");
    if (!firmware.lost.empty()) text += fmt::format("lost {} {}\n", name, version);
    if (held.contains(firmware.id.text())) text += fmt::format("held {} {}\n", name, version);
    for (const Module& module : firmware.contents.modules) {
      text += fmt::format("module {} {} {} {} {}\n", name, version, module.name, module.size,
                          firmware.contents.slot_count(module.size));
    }
  }
  std::map<std::string, std::vector<const Node*>> members;
  for (const Node& node : nodes) {
    if (!node.cards.empty() && !only_observes(node))
      members[zones.of(node.name).name].push_back(&node);
  }
  const Zone& chosen = default_zone(nodes, zones);
  for (const Zone& zone : zones.list) {
    const bool is_default = &zone == &chosen;
    if (zone.nodes.empty() && !members.contains(zone.name) && !is_default) continue;
    text += zone_lines(zone, is_default, members[zone.name], zones, catalog, enforces_accounts);
  }
  text += runs_lines(catalog, nodes, zones);
  for (const auto& [name, service_level] : classes) {
    text += fmt::format("class {} {}\n", name, service_level);
  }
  return text;
}

std::string site_feature_lines(const SlurmNodes& slurm) {
  std::map<std::string, Strings> having;
  for (const auto& [name, shown] : slurm) {
    if (!contains(shown.capacity.resources, "fpga")) continue;
    for (const std::string& feature : shown.capacity.features) {
      if (!batch::is_own_feature(feature)) having[feature].push_back(name);
    }
  }
  std::string text;
  for (const auto& [feature, names] : having)
    text += fmt::format("feature {} {}\n", percent_encoded(feature), compress_hostlist(names));
  return text;
}

std::string with_digest(std::string snapshot) {
  Sha256 hash;
  hash.add(snapshot);
  return snapshot.insert(snapshot.find('\n') + 1, fmt::format("digest {}\n", hash.finish()));
}

std::string bits_text(std::span<const Firmware> catalog, const RemovedVersions& removed) {
  std::string text;
  for (const auto& [id, bits] : removed)
    text += fmt::format("bits {} {} {}\n", id.name, id.version, bits.empty() ? "-" : bits);
  for (const Firmware& firmware : catalog) {
    text += fmt::format("bits {} {} {}\n", firmware.id.name, firmware.id.version,
                        bits_of(firmware.images, firmware.contents));
  }
  return text;
}

std::string limits_text(const std::map<std::string, Limits>& limits, bool enforces_accounts,
                        const std::function<Group(const std::string&)>& look_up) {
  std::string text;
  for (const auto& [firmware, limit] : limits) {
    for (const std::string& account : limit.accounts) {
      text += fmt::format("limit {} {} {}\n", firmware,
                          enforces_accounts ? "account" : "unenforced-account", account);
    }
    for (const std::string& name : limit.groups) {
      Group group = look_up(name);
      const auto unwritable = std::erase_if(group.members, [](auto& user) {
        return user.find_first_of(" ,\r\n") != std::string::npos;
      });
      // There may be others, whom only the agent can judge.
      if (!group.members_known || unwritable > 0) group.members.emplace_back("*");
      text += fmt::format("limit {} group {} {} {}\n", firmware, name, group.id,
                          join(group.members, ","));
    }
  }
  return text;
}

}  // namespace davit::manager
