#pragma once

#include "common/periodic_thread.h"
#include "daemon/fpga/catalog.h"
#include "daemon/nodes/node_registry.h"
#include "daemon/settings.h"

namespace davit::manager {

struct LoadFailure {
  std::uint64_t id = 0;
  std::string digest;
  int card = 0;
  std::string cause;
  bool card_is_sound = false;

  bool operator==(const LoadFailure&) const = default;
};

// An image that has loaded nowhere goes to one idle card. Agents let the other cards follow once
// the catalog shows it as proven, and none after a failure. Thread-safe.
class Trials {
 public:
  Trials(Database& database, const Catalog& catalog, NodeRegistry& registry, const Clock& clock)
      : database_(database), catalog_(catalog), registry_(registry), clock_(clock) {}

  // Repeats `step`, which gives each untried image a card.
  void start(const Shared<Settings>& settings);
  Result<> step();
  // The PCI addresses of the node's cards that are to try one.
  Strings cards_of(const std::string& node) const;

  // From a node's report. A current version that fails by its own fault, and has never loaded,
  // becomes staged if there is an earlier one.
  Result<> take(const std::string& node, const Strings& proven,
                const std::vector<LoadFailure>& failures);

 private:
  struct Trial {
    std::string node;
    std::string bdf;
    Instant begun;

    bool operator==(const Trial&) const = default;
  };
  using TrialsByDigest = std::map<std::string, Trial>;

  Result<> follow_catalog();
  TrialsByDigest choose_cards(const TrialsByDigest& before) const;

  Database& database_;
  const Catalog& catalog_;
  NodeRegistry& registry_;
  const Clock& clock_;

  Shared<TrialsByDigest> trials_;
  // Every heartbeat repeats a node's failures.
  Mutex mutex_;
  std::map<std::string, std::vector<LoadFailure>> taken_ DAVIT_GUARDED_BY(mutex_);

  // Only for `step`.
  std::map<std::string, Firmware> untried_;  // The current versions with such an image, by name.
  std::optional<std::uint64_t> generation_;
  std::string held_back_;
  log::Outage outage_{"choosing cards to try new versions"};
  PeriodicThread thread_;
};

// For `davit status`.
Strings catalog_problems(const Firmware& firmware);

}  // namespace davit::manager
