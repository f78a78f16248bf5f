#include "ckpt/engine/cache_manager.h"
#include "ckpt/store/cache.h"

namespace davit::ckpt {
namespace {

void erase_key(std::vector<Cached>& list, DatasetKey key) {
  std::erase_if(list, [&](const Cached& cached) { return cached.dataset.key == key; });
}

}  // namespace

void CacheManager::add(Cached cached, bool usable) {
  erase_key(usable_, cached.dataset.key);
  erase_key(leftovers_, cached.dataset.key);
  // Output that cannot be made whole will never be flushed, and must not be kept for that.
  cached.dataset.output = cached.dataset.output && usable;
  (usable ? usable_ : leftovers_).push_back(std::move(cached));
  std::ranges::sort(usable_, std::greater(), [](const Cached& each) { return each.dataset.key; });
}

std::optional<Cached> CacheManager::find(DatasetKey key) const {
  const auto found =
      std::ranges::find(usable_, key, [](const Cached& each) { return each.dataset.key; });
  return found == usable_.end() ? std::nullopt : std::optional(*found);
}

Result<> CacheManager::remove(const Cached& cached) {
  TRY(engine_.evict(cached));
  forget(cached.dataset.key);
  return {};
}

Result<> CacheManager::discard(const Cached& cached) {
  deferred_close_.finish();
  TRY(remove(cached));
  const auto newest = std::ranges::find_if(usable_, [&](const Cached& each) {
    return each.store == cached.store && each.dataset.is_checkpoint() &&
           each.dataset.key != unprotected_;
  });
  if (newest == usable_.end()) return {};
  std::vector<Cached> replaced = replaced_by(*newest);
  for (const Cached& flushing : due_) erase_key(replaced, flushing.dataset.key);
  return engine_.retire(replaced);
}

Result<> CacheManager::pass_through(const Cached& cached) {
  std::ignore = drain();
  TRY(engine_.flush(cached));
  return engine_.evict(cached);
}

Result<> CacheManager::clear() {
  for (const auto* list : {&usable_, &leftovers_}) {
    for (const Cached& cached : std::vector(*list)) {
      if (!TRY(engine_.is_owed(cached))) TRY(remove(cached));
    }
  }
  for (const EngineConfig::Store& store : engine_.config().stores) {
    if (store.keeper) remove_spares(store.cache);
  }
  return {};
}

void CacheManager::forget(DatasetKey key) {
  for (auto* list : {&usable_, &leftovers_, &due_}) erase_key(*list, key);
}

std::vector<Cached> CacheManager::replaced_by(const Cached& cached) const {
  if (!cached.dataset.is_checkpoint()) return {};
  const auto is_redundant = [&](const Cached& each) {
    return !engine_.config().levels[each.level].arrangement.sets.empty();
  };
  std::vector<Cached> replaced = leftovers_;
  int kept = 1;
  // A checkpoint that survives the loss of a node is not given up for ones that do not.
  bool redundant_kept = is_redundant(cached);
  for (const Cached& old : usable_) {
    if (old.store != cached.store || old.dataset.key >= cached.dataset.key) continue;
    const bool counts = old.dataset.is_checkpoint() && old.dataset.key != unprotected_;
    if (counts &&
        (kept++ < settings_.stores[old.store].count || (!redundant_kept && is_redundant(old)))) {
      redundant_kept = redundant_kept || is_redundant(old);
    } else {
      replaced.push_back(old);
    }
  }
  return replaced;
}

Result<> CacheManager::note_protected(const Task& task, WallTime time) {
  logger_.debug(fmt::format("{} was protected {} ms after it was written", task.cached.dataset.name,
                            (time - written_at_).count()));
  for (const Cached& old : task.replaced) {
    if (!TRY(engine_.holds(old))) forget(old.dataset.key);
  }
  return {};
}

void CacheManager::flush_or_warn(const Cached& cached) {
  const Result<> flushed = engine_.flush(cached);
  if (flushed) return;
  logger_.warn(fmt::format("cannot flush {}: {}", cached.dataset.name, flushed.error().message));
}

Result<> CacheManager::take(const Cached& cached, bool flush) {
  const Task task{cached, true, flush, replaced_by(cached)};
  written_at_ = wall_now();
  add(cached, true);
  if (pool_) {
    pending_ = task;
    if (flush) due_.push_back(cached);
    return {};
  }
  for (const Cached& old : task.replaced) deferred_close_.hold(engine_.own_files(old));
  TRY(about("cannot protect it", engine_.protect(cached, task.replaced)));
  TRY(note_protected(task, wall_now()));
  if (!flush) return {};
  // The prefix may be on the cache's file system, and need the room.
  deferred_close_.finish();
  flush_or_warn(cached);
  return {};
}

// The application has been told that it is written, so it stays, but only the newest of its kind.
void CacheManager::note_unprotected(const Task& task, const std::string& cause) {
  logger_.warn(fmt::format("cannot protect {}, so older checkpoints are kept: {}",
                           task.cached.dataset.name, cause));
  if (!task.cached.dataset.is_checkpoint()) return;
  const auto earlier = std::ranges::find_if(
      usable_, [&](const Cached& old) { return old.dataset.key == unprotected_; });
  if (earlier != usable_.end() && !earlier->dataset.output) std::ignore = remove(*earlier);
  unprotected_ = task.cached.dataset.key;
}

Result<> CacheManager::flush_what_was_due() {
  for (const Cached& cached : std::exchange(due_, {})) {
    if (TRY(engine_.holds(cached)) && !TRY(engine_.was_flushed(cached))) flush_or_warn(cached);
  }
  return {};
}

void CacheManager::hand_over() {
  deferred_close_.start();
  if (pending_ && !std::exchange(handed_over_, true)) pool_->submit(*pending_);
}

Result<> CacheManager::await_protection() {
  deferred_close_.finish();
  if (!pending_) return {};
  hand_over();
  handed_over_ = false;
  const Task task = *std::exchange(pending_, std::nullopt);
  Report report = TRY(pool_->await());
  for (const std::string& warning : report.warnings) logger_.warn(warning);
  if (report.broken) {
    logger_.warn(fmt::format("the ranks take over from the workers: {}", report.error));
    pool_.reset();
    const Result<> made = task.protect ? engine_.protect(task.cached, {}) : Result<>();
    report = {.error = made ? "" : made.error().message, .finished_ms = unix_ms(wall_now())};
    TRY(flush_what_was_due());
    if (made && task.protect) TRY(engine_.retire(task.replaced));
  }
  if (!task.protect) {
    due_.clear();
    return {};
  }
  if (due_.size() > kFlushBacklog) due_.erase(due_.begin(), due_.end() - kFlushBacklog);
  if (report.error.empty()) return note_protected(task, from_unix_ms(report.finished_ms));
  note_unprotected(task, report.error);
  return {};
}

Result<> CacheManager::drain() {
  TRY(await_protection());
  if (pool_) {
    pending_ = Task();
    TRY(await_protection());
  }
  Result<> outcome;
  for (const Cached& cached : std::vector(usable_.rbegin(), usable_.rend())) {
    if (TRY(engine_.is_owed(cached))) {
      keep_first(outcome, about("cannot flush " + cached.dataset.name, engine_.flush(cached)));
    }
  }
  return outcome;
}

}  // namespace davit::ckpt
