// Finds out where the ranks of a run are, and what follows from that.
#pragma once

#include "ckpt/config/settings.h"
#include "ckpt/engine/engine.h"

namespace davit::ckpt {

// Tells the user. Every rank calls it, and one is heard.
struct Logger {
  std::function<void(const std::string&)> warn;
  std::function<void(const std::string&)> debug;
};

struct RankLayout {
  Strings hosts;                            // Of each rank.
  std::vector<std::vector<int>> keeper_of;  // For each store, as in Placement.
  std::vector<Fd> locks;
  EngineConfig config;
  bool has_caches = false;     // Not if the run bypasses them, and has nothing to read from one.
  std::uint64_t identity = 0;  // Of the prefix. Zero if that cannot be written.
};

// Collective. Creates and locks the caches. Ranks share a cache if they see each other's files,
// whatever their hosts are called.
Result<RankLayout> find_layout(Transport& transport, const Settings& settings, Mode mode,
                               const std::string& host, const Logger& logger);

// Numbers the names in the order in which they first appear.
std::vector<int> number_names(const Strings& names);

}  // namespace davit::ckpt
