// Finds out where the ranks of a run are, and what follows from that.
#pragma once

#include "ckpt/config/settings.h"
#include "ckpt/engine/engine.h"

namespace davit::ckpt {

struct RankLayout {
  Strings hosts;                            // Of each rank.
  std::vector<std::vector<int>> keeper_of;  // For each store, as in Placement.
  std::vector<Fd> locks;
  EngineConfig config;
  Strings warnings;
};

// Collective. Creates and locks the caches. Ranks share a cache if they see each other's files,
// whatever their hosts are called.
Result<RankLayout> find_layout(Transport& transport, const Settings& settings, Mode mode,
                               const std::string& host);

// Numbers the names in the order in which they first appear.
std::vector<int> number_names(const Strings& names);

}  // namespace davit::ckpt
