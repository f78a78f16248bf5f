// Finds the checkpoint to restart from. Here each process is one rank, and all is collective.
#pragma once

#include "ckpt/engine/cache_budget.h"
#include "ckpt/engine/cache_manager.h"
#include "ckpt/scr/routing.h"
#include "ckpt/store/scr_import.h"

namespace davit::ckpt {

// A checkpoint whose every block has just been checked, or written.
struct RestartPoint {
  Dataset dataset;
  Routes routes;
  bool in_prefix = false;
  std::set<std::uint64_t> all_names;  // In a cache: of all ranks' files, from `name_sums`.
};

class RestartSearch {
 public:
  RestartSearch(Transport& transport, const Settings& settings, const RankLayout& layout,
                Engine& engine, CacheManager& cache_manager, CacheBudget& budget, Logger logger);

  // Puts what earlier runs have left under the cache manager, and flushes the output that they owe.
  // Returns the highest id that has been used.
  Result<std::uint64_t> take_stock();

  // The newest checkpoint that is whole or can be made so, and that this run has not given up. A
  // damaged one is passed over. If one may be good but cannot be restored now, this fails instead,
  // since going on from an older one would in the end destroy it.
  Result<std::optional<RestartPoint>> next();

  // Starts again from the newest, with those that this run has written.
  Result<> rewind();
  void give_up(DatasetKey key) { given_up_.insert(key); }
  // From now on, checkpoints are flushed and read in the prefix.
  void read_in_prefix() { global_ = true; }

  // Rejects the checkpoints after the one of that name, and takes back what was held against that.
  // Nothing if there is no such checkpoint.
  Result<std::optional<Dataset>> make_current(const std::string& name);

  // Repairs it in the caches, and protects it for where the ranks are now.
  Result<> mend(const Cached& cached);

 private:
  struct Candidate {
    Dataset dataset;
    std::optional<Cached> cached;
    bool flushed = false;
  };

  using Candidates = std::map<DatasetKey, Candidate, std::greater<>>;

  Result<> take_stock_of(int store, Newest& newest);
  Result<> save_for_other_ranks(const Cached& cached);
  Result<> add_flushed(Candidates& candidates, std::uint64_t from_id);
  Result<> follow_current_setting();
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
  CacheBudget& budget_;
  Logger logger_;
  Prefix prefix_;
  Candidates candidates_;
  std::set<DatasetKey> given_up_;
  std::optional<DatasetKey> current_;
  std::uint64_t first_own_id_ = 0;
  bool global_;
  bool told_of_rank_count_ = false;
};

}  // namespace davit::ckpt
