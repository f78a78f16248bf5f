// Finds the checkpoint to restart from. Here each process is one rank, and all is collective.
#pragma once

#include "ckpt/engine/cache_manager.h"
#include "ckpt/scr/routing.h"

namespace davit::ckpt {

// A checkpoint whose every block has just been checked, or written.
struct RestartPoint {
  Dataset dataset;
  Routes routes;
  bool in_prefix = false;
};

class RestartSearch {
 public:
  RestartSearch(Transport& transport, const Settings& settings, const RankLayout& layout,
                Engine& engine, CacheManager& cache_manager, Logger logger);

  // Puts what earlier runs have left under the cache manager, and flushes the output that they owe.
  // Returns the highest id that has been used.
  Result<std::uint64_t> take_stock();

  // The newest checkpoint that is whole or can be made so, and that was not offered before. A
  // damaged one is passed over. If one may be good but cannot be restored now, this fails instead,
  // since going on from an older one would in the end destroy it.
  Result<std::optional<RestartPoint>> next();

  // Repairs it in the caches, and protects it for where the ranks are now.
  Result<> mend(const Cached& cached);

 private:
  struct Candidate {
    Dataset dataset;
    std::optional<Cached> cached;
    bool flushed = false;
  };

  Result<std::uint64_t> take_stock_of(int store);
  Result<bool> is_eligible(const Candidate& candidate);
  Result<RestartPoint> restore_candidate(const Candidate& candidate);
  Result<RestartPoint> from_cache(const Cached& cached);
  Result<RestartPoint> by_fetching(const Dataset& dataset);
  Result<RestartPoint> in_place(const Dataset& dataset);
  Cached cached_as(const Dataset& dataset, int store) const;

  Transport& transport_;
  const Settings& settings_;
  const RankLayout& layout_;
  Engine& engine_;
  CacheManager& cache_manager_;
  Logger logger_;
  Prefix prefix_;
  std::map<DatasetKey, Candidate, std::greater<>> candidates_;
  bool told_of_rank_count_ = false;
};

}  // namespace davit::ckpt
