#include "ckpt/engine/restart.h"

#include "ckpt/engine/scavenge.h"
#include "ckpt/redundancy/protect.h"
#include "ckpt/redundancy/restore.h"
#include "ckpt/scr/shared_files.h"

namespace davit::ckpt {
namespace {

// What one cache has of a dataset. If no record is readable, only the key is known.
struct CachedDataset {
  Dataset dataset;
  bool protected_once = false;
  std::uint64_t parts = 0;
  static auto fields(auto& self) { return std::tie(self.dataset, self.protected_once, self.parts); }
};

std::vector<CachedDataset> look_into(const Path& cache) {
  std::vector<CachedDataset> listing;
  for (const DatasetKey key : DatasetFolder::keys_in(cache)) {
    const DatasetFolder folder(cache, key);
    const Record record = folder.any_record().value_or(Record{{key}});
    listing.push_back({record.dataset, !record.set.members.empty(), folder.parts().size()});
  }
  return listing;
}

bool is_damage(const Error& error) { return error.kind == ErrorKind::invalid; }

}  // namespace

RestartSearch::RestartSearch(Transport& transport, const Settings& settings,
                             const RankLayout& layout, Engine& engine, CacheManager& cache_manager,
                             Logger logger)
    : transport_(transport),
      settings_(settings),
      layout_(layout),
      engine_(engine),
      cache_manager_(cache_manager),
      logger_(std::move(logger)),
      prefix_(settings.prefix) {}

Cached RestartSearch::cached_as(const Dataset& dataset, int store) const {
  // The configuration may have changed since it was written.
  int level = settings_.level_for(dataset);
  if (settings_.levels[level].store != store) {
    level = static_cast<int>(std::ranges::find(settings_.levels, store, &LevelSettings::store) -
                             settings_.levels.begin());
  }
  return {dataset, store, level};
}

Result<std::uint64_t> RestartSearch::take_stock_of(int store) {
  const EngineConfig::Store& mine = layout_.config.stores[store];
  std::map<DatasetKey, CachedDataset> found;
  for (const CachedDataset& cached_one : TRY(gather_lists(
           transport_, mine.keeper ? look_into(mine.cache) : std::vector<CachedDataset>()))) {
    CachedDataset& sum = found[cached_one.dataset.key];
    if (sum.dataset.ranks == 0) sum.dataset = cached_one.dataset;
    sum.protected_once = sum.protected_once || cached_one.protected_once;
    sum.parts += cached_one.parts;
  }
  for (const auto& [key, cached_one] : found) {
    const Cached cached = cached_as(cached_one.dataset, store);
    const Dataset& dataset = cached.dataset;
    if (cached_one.parts == 0) {
      TRY(engine_.evict(cached));  // It was never completed.
      continue;
    }
    if (dataset.ranks == 0) {
      logger_.warn(fmt::format("no record of {} in the cache is readable", key.folder_name()));
    }
    if (dataset.is_checkpoint()) candidates_[key] = {dataset, cached};
    // One of another rank count is left alone, for a run that can use it.
    if (dataset.ranks != 0 && dataset.ranks != transport_.size()) continue;
    const bool whole = dataset.ranks > 0 && std::cmp_greater_equal(cached_one.parts, dataset.ranks);
    cache_manager_.add(cached, whole || cached_one.protected_once);
    if (!TRY(engine_.is_owed(cached))) continue;
    const Result<> saved = mend(cached).and_then([&] { return engine_.flush(cached); });
    if (saved) continue;
    logger_.warn(fmt::format("cannot save the output {}: {}", dataset.name, saved.error().message));
    if (is_damage(saved.error())) cache_manager_.add(cached, false);
  }
  return found.empty() ? 0 : found.rbegin()->first.id;
}

Result<std::uint64_t> RestartSearch::take_stock() {
  std::uint64_t highest = 0;
  if (transport_.self() == 0) {
    for (const std::string& problem : settle(prefix_)) logger_.warn(problem);
    highest = prefix_.finished_id();
    for (const DatasetKey key : prefix_.keys()) highest = std::max(highest, key.id);
  }
  for (int store = 0; store < std::ssize(settings_.stores); ++store) {
    highest = std::max(highest, TRY(take_stock_of(store)));
  }
  std::vector<Dataset> flushed;
  if (transport_.self() == 0 && settings_.fetch) {
    for (const Summary& summary : prefix_.summaries()) flushed.push_back(summary.dataset);
  }
  for (const Dataset& dataset : TRY(broadcast(transport_, flushed))) {
    if (!dataset.is_checkpoint()) continue;
    candidates_[dataset.key].dataset = dataset;
    candidates_[dataset.key].flushed = true;
  }

  if (!settings_.current.empty()) {
    const auto chosen = std::ranges::find_if(candidates_, [&](const auto& each) {
      return each.second.dataset.name == settings_.current;
    });
    if (chosen == candidates_.end()) {
      return fail(ErrorKind::not_found, "SCR_CURRENT={} names no checkpoint; see: davit ckpt list",
                  settings_.current);
    }
    candidates_.erase(candidates_.begin(), chosen);
  }
  return transport_.maximum(highest);
}

Result<bool> RestartSearch::is_eligible(const Candidate& candidate) {
  const Dataset& dataset = candidate.dataset;
  bool barred = false;
  if (transport_.self() == 0 && (settings_.current.empty() || dataset.name != settings_.current)) {
    const Verdict verdict = prefix_.verdict(dataset.key);
    barred = verdict.rejected || dataset.key.id <= prefix_.finished_id();
    if (!barred && verdict.attempts >= settings_.restart_attempts) {
      barred = true;
      logger_.warn(
          fmt::format("{0} is passed over, because {1} from it did not get through; "
                      "SCR_CURRENT={0} tries it again",
                      dataset.name, counted(verdict.attempts, "restart")));
    }
  }
  if (TRY(transport_.maximum(barred ? 1 : 0)) != 0) return false;
  if (dataset.ranks != transport_.size() && !std::exchange(told_of_rank_count_, true)) {
    logger_.warn(fmt::format(
        "{} was written by {} and this run has {}; run with {} to restart from it", dataset.name,
        counted(dataset.ranks, "rank"), transport_.size(), dataset.ranks));
  }
  return dataset.ranks == transport_.size();
}

Result<std::optional<RestartPoint>> RestartSearch::next() {
  while (!candidates_.empty()) {
    const Candidate candidate = std::move(candidates_.extract(candidates_.begin()).mapped());
    const std::string& name = candidate.dataset.name;
    if (TRY(is_eligible(candidate))) {
      auto offer = restore_candidate(candidate);
      if (offer) return std::move(*offer);
      if (!is_damage(offer.error())) {
        return fail("cannot restore {}: {}", name, offer.error().message);
      }
      logger_.warn(fmt::format("cannot restart from {}: {}", name, offer.error().message));
    }
    if (candidate.cached && candidate.dataset.ranks == transport_.size()) {
      cache_manager_.add(*candidate.cached, false);
    }
  }
  return std::nullopt;
}

Result<RestartPoint> RestartSearch::restore_candidate(const Candidate& candidate) {
  const Dataset& dataset = candidate.dataset;
  const bool loose = dataset.form != Form::packed;
  std::optional<Error> cache_error;
  if (candidate.cached) {
    auto offer = from_cache(*candidate.cached);
    if (offer && (settings_.flush_on_restart || settings_.global_restart)) {
      if (auto saved = engine_.flush(*candidate.cached); !saved)
        return fail("{}", saved.error().message);
      if (settings_.global_restart && loose) return in_place(dataset);
    }
    if (offer || !candidate.flushed) return offer;
    cache_error = offer.error();
    logger_.debug(fmt::format("{} in the cache: {}", dataset.name, cache_error->message));
  }
  const bool direct =
      settings_.global_restart || settings_.levels[settings_.level_for(dataset)].bypass;
  auto offer = direct && loose ? in_place(dataset) : by_fetching(dataset);
  if (!offer && !is_damage(offer.error()) && loose) {
    logger_.warn(fmt::format("{} is read in the prefix: {}", dataset.name, offer.error().message));
    offer = in_place(dataset);
  }
  if (!offer && cache_error && !is_damage(*cache_error)) return fail(*cache_error);
  return offer;
}

Result<> RestartSearch::mend(const Cached& cached) {
  const int self = transport_.self();
  const Dataset& dataset = cached.dataset;
  const DatasetFolder folder = engine_.folder(cached);
  const Arrangement& arrangement = layout_.config.levels[cached.level].arrangement;
  const std::vector<int>& keeper_of = layout_.keeper_of[cached.store];
  const Placement placement{
      keeper_of, {arrangement.process_of.begin(), arrangement.process_of.begin() + dataset.ranks}};

  const Restored restored =
      TRY(restore(transport_, placement, folder, dataset, CheckLevel::every_block));
  if (restored.rebuilt > 0) {
    logger_.warn(fmt::format("rebuilt the lost or damaged files of {} in {}",
                             counted(restored.rebuilt, "rank"), dataset.name));
  }
  if (auto made = protect(transport_, arrangement, folder, dataset, restored.records); !made) {
    logger_.warn(fmt::format("cannot protect {} again: {}", dataset.name, made.error().message));
    cache_manager_.mark_unprotected(dataset.key);
  } else {
    for (const int part : restored.inspected) {
      const bool belongs_here = part < std::ssize(arrangement.process_of) &&
                                keeper_of[arrangement.process_of[part]] == keeper_of[self];
      if (!belongs_here) folder.remove_part(part);
    }
  }
  return lend_files(transport_, keeper_of, folder, restored.records[0].part);
}

Result<RestartPoint> RestartSearch::from_cache(const Cached& cached) {
  TRY(mend(cached));
  const DatasetFolder folder = engine_.folder(cached);
  const auto record = folder.read_record(transport_.self());
  TRY(agree(transport_, outcome_of(record)));
  cache_manager_.add(cached, true);
  return RestartPoint{cached.dataset, routes_to(record->part, [&](const std::string& name) {
                        return folder.files() / name;
                      })};
}

Result<RestartPoint> RestartSearch::by_fetching(const Dataset& dataset) {
  const Cached cached = cached_as(dataset, settings_.levels[settings_.level_for(dataset)].store);
  const DatasetFolder folder = engine_.folder(cached);
  const CopyGroup copiers{layout_.config.stores[cached.store].flushers.process_of,
                          settings_.fetch_width};
  const bool was_cached = TRY(engine_.holds(cached));
  if (auto fetched = fetch(transport_, copiers, PlainCopier(), prefix_, folder, dataset);
      !fetched) {
    if (!was_cached) TRY(cache_manager_.remove(cached));
    return fail(fetched.error());
  }
  folder.mark_flushed();
  return from_cache(cached);
}

Result<RestartPoint> RestartSearch::in_place(const Dataset& dataset) {
  const auto stored = prefix_.read_part(dataset.key, transport_.self());
  TRY(agree(transport_, stored ? prefix_.verify(dataset, *stored) : outcome_of(stored)));
  const auto locate = [&](const std::string& name) { return prefix_.locate(dataset, name); };
  return RestartPoint{dataset, routes_to(stored->part, locate), true};
}

}  // namespace davit::ckpt
