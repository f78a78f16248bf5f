#pragma once

#include "ckpt/store/deferred_close.h"
#include "ckpt/worker/pool.h"

namespace davit::ckpt {

// Knows what is in the caches, and has each new dataset protected, flushed and in time removed: by
// the workers while there are any, and otherwise by the ranks. All functions are collective.
class CacheManager {
 public:
  CacheManager(Engine& engine, const Settings& settings, Logger logger)
      : engine_(engine), settings_(settings), logger_(std::move(logger)) {}

  void use(std::optional<WorkerPool> pool) { pool_ = std::move(pool); }

  // For what an earlier run has left. One that is not `usable` goes once a new one is protected.
  void add(Cached cached, bool usable);
  // Takes a dataset that has just been written. With workers this returns at once. Without, it
  // fails if the dataset cannot be protected.
  Result<> take(const Cached& cached, bool flush);
  // Sets the workers going, or the freeing of what was replaced. It is apart from `take` so that it
  // can follow the ranks' last collective, which either would slow down. Not collective itself.
  void hand_over();
  // Waits until the last one is protected, and the room of those that it replaced is free.
  Result<> await_protection();
  // Waits for all work, and flushes whatever output is still owed.
  Result<> drain();

  // Those that are usable, newest first.
  const std::vector<Cached>& datasets() const { return usable_; }
  std::optional<Cached> find(DatasetKey key) const;
  Result<> remove(const Cached& cached);
  // For one that could not be completed. In case the cache was full, this also removes what an
  // interrupted run has left there beyond the checkpoints that are to be kept.
  Result<> discard(const Cached& cached);
  // Flushes one that has just been written and removes it, since there is no room for its parity.
  Result<> pass_through(const Cached& cached);
  // Removes all but the output that is still owed, once the prefix has a newer checkpoint.
  Result<> clear();
  void mark_unprotected(DatasetKey key) { unprotected_ = key; }

 private:
  void forget(DatasetKey key);
  Result<> flush_what_was_due();
  std::vector<Cached> replaced_by(const Cached& cached) const;
  Result<> note_protected(const Task& task, WallTime time);
  void note_unprotected(const Task& task, const std::string& cause);
  void flush_or_warn(const Cached& cached);

  Engine& engine_;
  const Settings& settings_;
  Logger logger_;
  std::optional<WorkerPool> pool_;
  DeferredClose deferred_close_;
  std::optional<Task> pending_;
  bool handed_over_ = false;
  WallTime written_at_;
  std::vector<Cached> usable_;
  std::vector<Cached> leftovers_;
  std::vector<Cached> due_;  // Given to the workers to flush, with no word yet that they have.
  std::optional<DatasetKey> unprotected_;
};

}  // namespace davit::ckpt
