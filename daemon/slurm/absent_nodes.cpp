#include "daemon/slurm/absent_nodes.h"

namespace davit::manager {
namespace {

// Slurm counts by board, so all of a board's cards must have one shell.
std::vector<fpga::Shell> shells_of(const Node& node) {
  std::vector<fpga::Shell> shells;
  for (const Card& card : node.cards) {
    const auto differs = [&](const Card& other) {
      return other.shell.board() == card.shell.board() && other.shell != card.shell;
    };
    if (!contains(shells, card.shell) && std::ranges::none_of(node.cards, differs))
      shells.push_back(card.shell);
  }
  return shells;
}

void add_features(const fpga::Shell& shell, const Zone& zone, std::span<const Firmware> catalog,
                  std::set<std::string>& active, std::set<std::string>& waiting) {
  if (zone.own_images) active.insert(batch::shell_feature(shell.name));
  for (const Firmware& firmware : catalog) {
    if (firmware.image_for(shell) == nullptr) continue;
    (firmware.lost.empty() ? active : waiting).insert(batch::can_run_feature(firmware.id));
  }
}

batch::Offer offer_for(const Node& node, const batch::Offer& shown,
                       std::span<const Firmware> catalog, const Zones& zones) {
  const Zone& zone = zones.of(node.name);
  batch::Offer offer;
  // Only the agent can tell which service levels its port carries.
  for (const auto* known : {&node.published.features, &shown.features}) {
    std::ranges::copy_if(*known, std::inserter(offer.features, offer.features.end()),
                         batch::is_service_level_feature);
  }
  if (zones.fenced()) offer.features.insert(batch::zone_feature(zone.name));
  for (const fpga::Shell& shell : shells_of(node)) {
    add_features(shell, zone, catalog, offer.features, offer.possible);
    for (const fpga::Shell& other : zones.shells) {
      if (zone.auto_flash && other.board() == shell.board())
        add_features(other, zone, catalog, offer.possible, offer.possible);
    }
  }
  for (const std::string& feature : offer.features) offer.possible.erase(feature);
  return offer;
}

}  // namespace

std::vector<FeatureRepair> plan_feature_repairs(std::span<const Node> nodes,
                                                const SlurmNodes& slurm,
                                                std::span<const Firmware> catalog,
                                                const Zones& zones) {
  std::map<std::string, FeatureRepair> alike;
  for (const Node& node : nodes) {
    const auto shown = slurm.find(node.name);
    if (node.agent_up || only_observes(node) || shown == slurm.end()) continue;
    const batch::Offer& has = shown->second.offer;
    batch::Offer offer = offer_for(node, has, catalog, zones);
    // An agent that is only cut off from the manager still writes its own, and knows better.
    const auto is_listed = [&](const std::string& feature) {
      return has.features.contains(feature) || has.possible.contains(feature);
    };
    if (std::ranges::all_of(offer.features, is_listed) ||
        (!shown->second.away && !has.features.empty()))
      continue;
    const std::string kind =
        fmt::format("{} {} {} {}", fmt::join(offer.features, ","), fmt::join(offer.possible, ","),
                    batch::merge_features(shown->second.listed_features, {}),
                    batch::merge_features(join(shown->second.capacity.features, ","), {}));
    alike[kind].nodes.push_back(node.name);
    alike[kind].offer = std::move(offer);
  }
  std::vector<FeatureRepair> repairs;
  repairs.reserve(alike.size());
  for (auto& [kind, repair] : alike) repairs.push_back(std::move(repair));
  return repairs;
}

}  // namespace davit::manager
