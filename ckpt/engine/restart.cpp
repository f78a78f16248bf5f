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
                             CacheBudget& budget, Logger logger)
    : transport_(transport),
      settings_(settings),
      layout_(layout),
      engine_(engine),
      cache_manager_(cache_manager),
      budget_(budget),
      logger_(std::move(logger)),
      prefix_(settings.prefix, settings.task),
      global_(settings.global_restart) {}

Cached RestartSearch::cached_as(const Dataset& dataset, int store) const {
  // The configuration may have changed since it was written.
  int level = settings_.level_for(dataset);
  if (settings_.levels[level].store != store) {
    level = static_cast<int>(std::ranges::find(settings_.levels, store, &LevelSettings::store) -
                             settings_.levels.begin());
  }
  return {dataset, store, level};
}

// The ranks cannot take a part each, so each cache gives what it has, as to a scavenger.
Result<> RestartSearch::save_for_other_ranks(const Cached& cached) {
  if (TRY(engine_.was_flushed(cached))) return {};
  const bool keeper = layout_.config.stores[cached.store].keeper;
  return agree(transport_,
               keeper ? deposit_parts(engine_.folder(cached), prefix_.folder(cached.dataset.key))
                      : Result<>());
}

Result<> RestartSearch::take_stock_of(int store, Newest& newest) {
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
    newest = {std::max(newest.id, key.id), std::max(newest.created_ms, dataset.created_ms)};
    if (cached_one.parts == 0) {
      TRY(engine_.evict(cached));  // It was never completed.
      continue;
    }
    if (dataset.ranks == 0) {
      logger_.warn(fmt::format("no record of {} in the cache is readable", key.folder_name()));
    }
    if (dataset.is_checkpoint()) candidates_[key] = {dataset, cached};
    // One of another rank count stays, for a run that can use it.
    if (dataset.ranks != 0 && dataset.ranks != transport_.size()) {
      if (dataset.output || settings_.flush_on_restart || global_ || !settings_.uses_cache()) {
        TRY(about("cannot flush " + dataset.name, save_for_other_ranks(cached)));
      }
      continue;
    }
    const bool whole = dataset.ranks > 0 && std::cmp_greater_equal(cached_one.parts, dataset.ranks);
    cache_manager_.add(cached, whole || cached_one.protected_once);
    if (!TRY(engine_.is_owed(cached))) continue;
    const Result<> saved = mend(cached).and_then([&] { return engine_.flush(cached); });
    if (saved) continue;
    logger_.warn(fmt::format("cannot save the output {}: {}", dataset.name, saved.error().message));
    if (is_damage(saved.error())) cache_manager_.add(cached, false);
  }
  return {};
}

Result<std::uint64_t> RestartSearch::take_stock() {
  const bool first = transport_.self() == 0;
  Strings problems = first ? settle(prefix_) : Strings();
  Newest newest;
  for (int store = 0; store < std::ssize(settings_.stores); ++store) {
    TRY(take_stock_of(store, newest));
  }
  const auto highest_id = [&] {
    const std::vector<DatasetKey> keys = prefix_.keys();
    return std::max({newest.id, prefix_.finished_id(), keys.empty() ? 0 : keys[0].id});
  };
  if (first && layout_.has_caches) problems = settle(prefix_);
  const bool owns_prefix = prefix_.task().empty() || settings_.named_for_task;
  if (first && owns_prefix && has_scr_index(prefix_.path())) {
    for (const Summary& summary : prefix_.summaries()) {
      newest.created_ms = std::max(newest.created_ms, summary.dataset.created_ms);
    }
    std::ranges::move(import_from_scr(prefix_, {highest_id(), newest.created_ms}),
                      std::back_inserter(problems));
    for (const DatasetKey key : prefix_.keys()) {
      if (settings_.prefix_purge && prefix_.is_imported(key)) prefix_.drop(key);
    }
  }
  std::ranges::for_each(problems, logger_.warn);
  const std::uint64_t highest = TRY(transport_.maximum(first ? highest_id() : 0));
  first_own_id_ = highest + 1;
  if (settings_.fetch) TRY(add_flushed(candidates_, 0));
  TRY(follow_current_setting());
  return highest;
}

Result<> RestartSearch::add_flushed(Candidates& candidates, std::uint64_t from_id) {
  std::vector<Dataset> flushed;
  for (const Summary& summary :
       transport_.self() == 0 ? prefix_.summaries() : std::vector<Summary>()) {
    const Dataset& dataset = summary.dataset;
    if (dataset.is_checkpoint() && dataset.key.id >= from_id) flushed.push_back(dataset);
  }
  for (const Dataset& dataset : TRY(broadcast(transport_, flushed))) {
    candidates[dataset.key].dataset = dataset;
    candidates[dataset.key].flushed = true;
  }
  return {};
}

// A relaunch in the same job must go on from where the job has got to.
Result<> RestartSearch::follow_current_setting() {
  if (settings_.current.empty()) return {};
  const Choice choice{settings_.job, settings_.current};
  const bool first = transport_.self() == 0;
  if (TRY(broadcast(transport_, first && prefix_.was_chosen(choice)))) return {};
  if (!TRY(make_current(settings_.current))) {
    return fail(ErrorKind::not_found, "SCR_CURRENT={} names no checkpoint; see: davit ckpt list",
                settings_.current);
  }
  if (first && settings_.job != kNoJob) std::ignore = prefix_.set_chosen(choice);
  return {};
}

Result<> RestartSearch::rewind() {
  std::ignore = cache_manager_.drain();
  candidates_.clear();
  for (const Cached& cached : cache_manager_.datasets()) {
    if (cached.dataset.is_checkpoint()) candidates_[cached.dataset.key] = {cached.dataset, cached};
  }
  return add_flushed(candidates_, settings_.fetch ? 0 : first_own_id_);
}

Result<std::optional<Dataset>> RestartSearch::make_current(const std::string& name) {
  Candidates all = candidates_;
  for (const Cached& cached : cache_manager_.datasets()) {
    if (cached.dataset.is_checkpoint()) all[cached.dataset.key] = {cached.dataset, cached};
  }
  TRY(add_flushed(all, 0));
  const auto chosen =
      std::ranges::find_if(all, [&](const auto& each) { return each.second.dataset.name == name; });
  if (chosen == all.end()) return std::nullopt;
  current_ = chosen->first;
  given_up_.erase(chosen->first);
  if (transport_.self() == 0) std::ignore = prefix_.set_verdict(chosen->first, {});
  for (const auto& [key, later] : std::ranges::subrange(all.begin(), chosen)) {
    give_up(key);
    if (transport_.self() == 0) std::ignore = prefix_.set_verdict(key, {.rejected = true});
    const bool ours = later.cached && later.dataset.ranks == transport_.size();
    if (ours && !TRY(engine_.is_owed(*later.cached))) cache_manager_.add(*later.cached, false);
  }
  return chosen->second.dataset;
}

Result<bool> RestartSearch::is_eligible(const Candidate& candidate) {
  const Dataset& dataset = candidate.dataset;
  bool barred = false;
  if (transport_.self() == 0 && dataset.key != current_) {
    const Verdict verdict = prefix_.verdict(dataset.key);
    barred = verdict.rejected || prefix_.is_finished(dataset.key);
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
    if (given_up_.contains(candidate.dataset.key)) continue;
    if (TRY(is_eligible(candidate))) {
      auto offer = restore_candidate(candidate);
      if (offer) return std::move(*offer);
      if (!is_damage(offer.error())) {
        return fail("cannot restore {}: {}", name, offer.error().message);
      }
      logger_.warn(fmt::format("cannot restart from {}: {}", name, offer.error().message));
    }
    give_up(candidate.dataset.key);
    if (candidate.cached && candidate.dataset.ranks == transport_.size()) {
      cache_manager_.add(*candidate.cached, false);
    }
  }
  return std::nullopt;
}

Result<RestartPoint> RestartSearch::restore_candidate(const Candidate& candidate) {
  const Dataset& dataset = candidate.dataset;
  const bool loose = dataset.form != Form::packed;
  const bool direct = global_ || settings_.levels[settings_.level_for(dataset)].bypass;
  std::optional<Error> cache_error;
  if (candidate.cached) {
    auto offer = from_cache(*candidate.cached);
    if (offer && (settings_.flush_on_restart || direct)) {
      const Result<> saved = engine_.flush(*candidate.cached);
      if (!saved && (settings_.flush_on_restart || global_))
        return fail("{}", saved.error().message);
      if (saved && direct && loose) return in_place(dataset);
    }
    if (offer || !candidate.flushed) return offer;
    cache_error = offer.error();
    logger_.debug(fmt::format("{} in the cache: {}", dataset.name, cache_error->message));
  }
  auto offer =
      (direct || settings_.fetch_bypass) && loose ? in_place(dataset) : by_fetching(dataset);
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
  budget_.note_size(cached.dataset, record->part.size());
  const auto locate = [&](const std::string& name) { return folder.files() / name; };
  const Sums names = TRY(gather_lists(transport_, name_sums(record->part)));
  return RestartPoint{
      cached.dataset, routes_to(record->part, locate), false, {names.begin(), names.end()}};
}

Result<RestartPoint> RestartSearch::by_fetching(const Dataset& dataset) {
  const Cached cached = cached_as(dataset, settings_.levels[settings_.level_for(dataset)].store);
  const DatasetFolder folder = engine_.folder(cached);
  const CopyGroup copiers{layout_.config.stores[cached.store].flushers.process_of,
                          settings_.fetch_width};
  if (dataset.form != Form::packed) {
    const auto stored = prefix_.read_part(dataset.key, transport_.self());
    TRY(budget_.admit_fetch(cached.level, stored ? stored->part.size() : 0));
  }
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
  budget_.note_size(dataset, stored->part.size());
  const auto locate = [&](const std::string& name) { return prefix_.locate(dataset, name); };
  return RestartPoint{dataset, routes_to(stored->part, locate), true};
}

}  // namespace davit::ckpt
