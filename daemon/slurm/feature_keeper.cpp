#include "daemon/slurm/feature_keeper.h"

namespace davit::manager {
namespace {

// Bounds the traffic for a node whose agent cannot get Slurm to agree.
constexpr Duration kRepublishPause = 3s;
// Well within the time for which davit.lua holds new jobs after a reconfigure.
constexpr Duration kAgentPatience = 8s;

}  // namespace

Result<FeatureKeeper::Losses> FeatureKeeper::keep(SlurmNodes& slurm, const SlurmNodes& before) {
  Result<Losses> losses = restore_lost(slurm);
  // Not in the pass of a restoration, whose end davit.lua is waiting to hear of.
  log::if_failed(complete_restored(slurm, /*may_write=*/losses == Losses::none));
  ask_agents(slurm, before);
  // What an absent node offers takes every firmware to work out, so that waits for a change.
  const std::uint64_t generation = registry_.generation();
  const bool all =
      std::exchange(generation_, generation) != generation || clock_.now() >= next_full_look_;
  if (all) next_full_look_ = clock_.now() + settings_.get().job_poll_interval;
  TRY(presume_unknown(slurm, all));
  TRY(stand_in_for_absent_agents(slurm, before, all));
  return losses;
}

// If an agent writes something newer meanwhile, the next pass asks it to do so again.
Result<FeatureKeeper::Losses> FeatureKeeper::restore_lost(SlurmNodes& slurm) {
  std::vector<Node> lost;
  bool awaiting = false;
  const bool patient = !awaiting_since_ || clock_.now() < *awaiting_since_ + kAgentPatience;
  registry_.visit([&](const Node& node) {
    if (!has_lost_features(node, slurm)) return;
    // Only its agent can lower a count again. Features alone would send jobs to its drained cards.
    if (patient && slurm.at(node.name).offer.cards != node.published.cards) {
      awaiting = true;
      asked_at_.erase(node.name);
    } else {
      lost.push_back({.name = node.name, .published = node.published});
    }
  });
  awaiting_since_ = awaiting ? std::optional(awaiting_since_.value_or(clock_.now())) : std::nullopt;
  for (const FeatureRepair& repair : plan_feature_restoration(lost, slurm))
    TRY(write(repair, slurm));
  for (const Node& node : lost) incomplete_.insert(node.name);
  return awaiting ? Losses::awaiting_agents : lost.empty() ? Losses::none : Losses::restored;
}

// The agents would all write at once, and each for itself.
Result<> FeatureKeeper::complete_restored(SlurmNodes& slurm, bool may_write) {
  if (incomplete_.empty()) return {};
  std::vector<Node> nodes;
  registry_.visit([&](const Node& node) {
    if (incomplete_.contains(node.name) && lacks_only_loaded_firmware(node, slurm))
      nodes.push_back({.name = node.name, .published = node.published});
  });
  incomplete_.clear();
  for (const Node& node : nodes) incomplete_.insert(node.name);
  if (!may_write) return {};
  for (const FeatureRepair& repair : plan_feature_completion(nodes, slurm)) {
    for (const std::string& name : repair.nodes) incomplete_.erase(name);
    TRY(write(repair, slurm));
  }
  return {};
}

Result<> FeatureKeeper::presume_unknown(SlurmNodes& slurm, bool anew) {
  std::set<std::string> unknown;
  for (const auto& [name, shown] : slurm) {
    if (shown.away && !shown.offer.cards.empty()) unknown.insert(name);
  }
  if (!unknown.empty()) registry_.visit([&](const Node& node) { unknown.erase(node.name); });
  if (!anew && std::ranges::equal(unknown, presumed_, {}, {}, &Node::name)) return {};

  for (const Node& node : std::exchange(presumed_, {})) {
    // It has come up. If it has an agent, that writes what it really has.
    if (!unknown.contains(node.name) && slurm.contains(node.name) && !registry_.node(node.name))
      TRY(write({{node.name}}, slurm));
  }
  if (unknown.empty()) return {};
  const std::vector<fpga::Shell> shells =
      likely_shells(registry_.nodes(), settings_.get().zones, TRY(catalog_.list()));
  for (const std::string& name : unknown) presumed_.push_back(presume_node(slurm.at(name), shells));
  return {};
}

Result<> FeatureKeeper::stand_in_for_absent_agents(SlurmNodes& slurm, const SlurmNodes& before,
                                                   bool all) {
  std::vector<Node> absent;
  const auto look_at = [&](const Node& node) {
    const auto shown = slurm.find(node.name);
    const auto earlier = before.find(node.name);
    if (node.agent_up || shown == slurm.end()) return;
    if (all || earlier == before.end() || earlier->second != shown->second) absent.push_back(node);
  };
  registry_.visit(look_at);
  std::ranges::for_each(presumed_, look_at);
  if (absent.empty()) return {};
  const std::vector<Firmware> catalog = TRY(catalog_.list());
  for (const FeatureRepair& repair : plan_feature_repairs(absent, slurm, catalog, settings_.get()))
    TRY(write(repair, slurm));
  return {};
}

void FeatureKeeper::ask_agents(const SlurmNodes& slurm, const SlurmNodes& before) {
  std::map<std::string, Instant> asked;
  Strings astray;
  registry_.visit([&](const Node& node) {
    if (should_republish(node, slurm, before) && !incomplete_.contains(node.name))
      astray.push_back(node.name);
  });
  Strings due;
  for (const std::string& node : astray) {
    const auto last = asked_at_.find(node);
    const bool wait = last != asked_at_.end() && clock_.now() < last->second + kRepublishPause &&
                      slurm.at(node) == before.at(node);
    asked[node] = wait ? last->second : clock_.now();
    if (!wait) due.push_back(node);
  }
  asked_at_ = std::move(asked);
  registry_.revise(due);
}

Result<> FeatureKeeper::write(const FeatureRepair& repair, SlurmNodes& slurm) {
  TRY(batch_.publish_features(repair.nodes, slurm.at(repair.nodes[0]), repair.offer));
  for (const std::string& name : repair.nodes) {
    slurm.at(name).offer.features = repair.offer.features;
    slurm.at(name).offer.possible = repair.offer.possible;
  }
  return {};
}

}  // namespace davit::manager
