#include "daemon/slurm/feature_repairs.h"

namespace davit::manager {
namespace {

// Each holds slurmctld's write locks for some milliseconds.
constexpr std::size_t kFewCalls = 16;

class AlikeNodes {
 public:
  void add(const batch::Node& shown, batch::Offer offer) {
    FeatureRepair& repair = groups_[fmt::format(
        "{} {} {} {}", fmt::join(offer.features, ","), fmt::join(offer.possible, ","),
        batch::merge_features(shown.listed_features, {}),
        batch::merge_features(join(shown.capacity.features, ","), {}))];
    repair.nodes.push_back(shown.name);
    repair.offer = std::move(offer);
  }

  std::vector<FeatureRepair> repairs() const {
    std::vector<FeatureRepair> all;
    all.reserve(groups_.size());
    for (const auto& [kind, repair] : groups_) all.push_back(repair);
    return all;
  }

 private:
  std::map<std::string, FeatureRepair> groups_;
};

batch::Offer without_loaded_firmware(batch::Offer offer) {
  std::erase_if(offer.features, batch::names_loaded_firmware);
  return offer;
}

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

std::set<std::string> service_levels_of(const Node& node, const batch::Offer& shown,
                                        std::span<const ServiceClass> classes) {
  std::set<std::string> levels;
  for (const auto* known : {&node.published.features, &shown.features}) {
    std::ranges::copy_if(*known, std::inserter(levels, levels.end()),
                         batch::is_service_level_feature);
  }
  if (!levels.empty() || !node.boot_id.empty()) return levels;
  // Only its agent can tell which its port carries, and it turns away a job for another.
  for (const ServiceClass& one : classes)
    levels.insert(batch::service_level_feature(one.service_level));
  return levels;
}

batch::Offer offer_for(const Node& node, const batch::Node& shown,
                       std::span<const Firmware> catalog, const Settings& settings) {
  const Zones& zones = settings.zones;
  const Zone& zone = zones.of(node.name);
  batch::Offer offer{service_levels_of(
      node, shown.offer, shown.asleep ? settings.classes : std::span<const ServiceClass>())};
  if (zones.fenced()) offer.features.insert(batch::zone_feature(zone.name));
  for (const fpga::Shell& shell : shells_of(node)) {
    add_features(shell, zone, catalog, offer.features, offer.possible);
    for (const fpga::Shell& other : zones.shells) {
      if (zone.auto_flash && other.board() == shell.board())
        add_features(other, zone, catalog, offer.possible, offer.possible);
    }
  }
  // One that has never reported might come up without Davit, so no job waits to start on it.
  if (node.agent_version.empty() && !shown.asleep)
    offer.possible.merge(std::exchange(offer.features, {}));
  for (const std::string& feature : offer.features) offer.possible.erase(feature);
  return offer;
}

// What an agent has left may be narrower, for reasons that only it knows. Later releases of Slurm
// make every listed feature active when a node goes to sleep.
bool is_shown(const batch::Offer& offer, const batch::Offer& shown, const Node& node) {
  if (node.agent_version.empty())
    return shown.features == offer.features && shown.possible == offer.possible;
  const auto is_active = [&](const std::string& one) { return shown.features.contains(one); };
  const auto is_listed = [&](const std::string& one) {
    return is_active(one) || shown.possible.contains(one);
  };
  return std::ranges::all_of(offer.features, is_listed) &&
         std::ranges::none_of(offer.possible, [&](const std::string& one) {
           return is_active(one) && !node.published.features.contains(one);
         });
}

}  // namespace

bool has_lost_features(const Node& node, const SlurmNodes& slurm) {
  const auto has_none = [](const batch::Offer& offer) {
    return offer.features.empty() && offer.possible.empty();
  };
  const auto shown = slurm.find(node.name);
  return node.agent_up && shown != slurm.end() && has_none(shown->second.offer) &&
         !has_none(node.published);
}

std::vector<FeatureRepair> plan_feature_restoration(std::span<const Node> nodes,
                                                    const SlurmNodes& slurm) {
  AlikeNodes whole;
  AlikeNodes unloaded;
  for (const Node& node : nodes) {
    whole.add(slurm.at(node.name), node.published);
    unloaded.add(slurm.at(node.name), without_loaded_firmware(node.published));
  }
  std::vector<FeatureRepair> repairs = whole.repairs();
  return repairs.size() <= kFewCalls ? repairs : unloaded.repairs();
}

bool lacks_only_loaded_firmware(const Node& node, const SlurmNodes& slurm) {
  const auto shown = slurm.find(node.name);
  return node.agent_up && shown != slurm.end() && shown->second.offer != node.published &&
         shown->second.offer == without_loaded_firmware(node.published);
}

std::vector<FeatureRepair> plan_feature_completion(std::span<const Node> nodes,
                                                   const SlurmNodes& slurm) {
  AlikeNodes alike;
  for (const Node& node : nodes) alike.add(slurm.at(node.name), node.published);
  std::vector<FeatureRepair> repairs = alike.repairs();
  std::ranges::sort(repairs, std::greater(), [](const auto& one) { return one.nodes.size(); });
  repairs.resize(std::min(repairs.size(), kFewCalls));
  return repairs;
}

std::vector<FeatureRepair> plan_feature_repairs(std::span<const Node> nodes,
                                                const SlurmNodes& slurm,
                                                std::span<const Firmware> catalog,
                                                const Settings& settings) {
  AlikeNodes alike;
  for (const Node& node : nodes) {
    const auto shown = slurm.find(node.name);
    if (node.agent_up || only_observes(node) || shown == slurm.end()) continue;
    const batch::Offer& has = shown->second.offer;
    batch::Offer offer = offer_for(node, shown->second, catalog, settings);
    // An agent that is only cut off from the manager still writes its own, and knows better.
    if (is_shown(offer, has, node) || (!shown->second.away && !has.features.empty())) continue;
    alike.add(shown->second, std::move(offer));
  }
  return alike.repairs();
}

Node presume_node(const batch::Node& shown, std::span<const fpga::Shell> likely_shells) {
  Node node{.name = shown.name};
  for (const auto& [board, count] : shown.offer.cards) {
    const auto shell = std::ranges::find(likely_shells, board, &fpga::Shell::board);
    for (int card = 0; card < count && shell != likely_shells.end(); ++card) {
      node.cards.push_back(
          {.shell = *shell,
           .state = shown.asleep ? fpga::CardState::free : fpga::CardState::faulty});
    }
  }
  return node;
}

std::vector<fpga::Shell> likely_shells(std::span<const Node> nodes, const Zones& zones,
                                       std::span<const Firmware> catalog) {
  std::map<std::string, int> cards;
  std::vector<fpga::Shell> shells;
  for (const Node& node : nodes) {
    for (const Card& card : node.cards) {
      if (!card.shell.name.empty() && ++cards[card.shell.name] == 1) shells.push_back(card.shell);
    }
  }
  std::ranges::sort(shells, {}, [&](const fpga::Shell& shell) {
    return std::pair(-cards[shell.name], shell.name);
  });
  shells.insert(shells.end(), zones.shells.begin(), zones.shells.end());
  for (const Firmware& firmware : catalog) {
    for (const Image& image : firmware.images) {
      if (firmware.current) shells.push_back({image.platform.name});
    }
  }
  return shells;
}

}  // namespace davit::manager
