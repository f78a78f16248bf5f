// What happens to a dataset after it is written. The ranks run this, or their nodes' workers do.
#pragma once

#include "ckpt/engine/flush.h"
#include "ckpt/redundancy/erasure.h"

namespace davit::ckpt {

// A process's state orders.
struct EngineConfig {
  struct Store {
    std::string cache;
    bool keeper = false;  // Of the processes that see this cache, this one tidies it.
    CopyGroup flushers;
    static auto fields(auto& self) { return std::tie(self.cache, self.keeper, self.flushers); }
  };
  struct Level {
    int store = 0;
    Arrangement arrangement;
    static auto fields(auto& self) { return std::tie(self.store, self.arrangement); }
  };
  std::string prefix;
  int prefix_size = 0;
  std::vector<Store> stores;
  std::vector<Level> levels;

  static auto fields(auto& self) {
    return std::tie(self.prefix, self.prefix_size, self.stores, self.levels);
  }
};

// A dataset in a cache.
struct Cached {
  Dataset dataset;
  int store = 0;
  int level = 0;
  static auto fields(auto& self) { return std::tie(self.dataset, self.store, self.level); }
};

// All of its functions are collective.
class Engine {
 public:
  Engine(Transport& transport, EngineConfig config,
         DatasetFolder::Parity parity = DatasetFolder::Parity::reuse)
      : transport_(transport), config_(std::move(config)), parity_(parity) {}

  const EngineConfig& config() const { return config_; }
  DatasetFolder folder(const Cached& cached) const {
    return {config_.stores[cached.store].cache, cached.dataset.key};
  }

  // The application's files that this process would remove with it. Not collective.
  std::vector<Extent> own_files(const Cached& cached) const;

  // Only once `cached` is protected does it remove `replaced`. Output stays until it is flushed.
  Result<> protect(const Cached& cached, const std::vector<Cached>& replaced);
  // Does nothing if the prefix has it. What is only output then leaves the cache.
  Result<> flush(const Cached& cached);
  Result<> retire(const std::vector<Cached>& replaced);
  Result<> evict(const Cached& cached);
  Result<bool> holds(const Cached& cached);
  // Whether it has ever reached the prefix.
  Result<bool> was_flushed(const Cached& cached);
  // Whether it is output that has never reached the prefix.
  Result<bool> is_owed(const Cached& cached);

 private:
  Result<bool> is_flushed(DatasetKey key);
  Transport& transport_;
  EngineConfig config_;
  DatasetFolder::Parity parity_;  // What becomes of an evicted dataset's.
};

}  // namespace davit::ckpt
