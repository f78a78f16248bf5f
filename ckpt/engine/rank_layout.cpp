#include "ckpt/engine/rank_layout.h"

#include <unistd.h>

#include <numeric>

#include "ckpt/store/cache.h"

namespace davit::ckpt {
namespace {

constexpr std::string_view kProbeStem = "probe.";

// Of the ranks that see one folder, only the first can make the link, and all read that one's.
Result<std::string> probe_cache(const Path& cache, std::uint64_t token, int rank) {
  TRY(make_cache(cache));
  const Path probe = cache / fmt::format("{}{:08x}", kProbeStem, token);
  if (::symlink(std::to_string(rank).c_str(), probe.c_str()) != 0 && errno != EEXIST) {
    return fail_errno("cannot write in {}", cache.native());
  }
  std::error_code error;
  std::string first = std::filesystem::read_symlink(probe, error);
  if (error) return fail("cannot read {}: {}", probe.native(), error.message());
  return first;
}

Result<std::vector<int>> find_keepers(Transport& transport, const Path& cache) {
  const auto first =
      probe_cache(cache, TRY(broadcast(transport, random_token())), transport.self());
  TRY(agree(transport, outcome_of(first)));
  std::map<std::string, int> keepers;
  std::vector<int> keeper_of;
  for (const std::string& name : TRY(transport.all_gather(*first))) {
    keeper_of.push_back(keepers.try_emplace(name, keeper_of.size()).first->second);
  }
  return keeper_of;
}

// Waits for what is left of an earlier run: its worker, or a scavenger.
Result<Fd> take_cache(const Path& cache, const Settings& settings, const RankLayout& layout) {
  const Instant deadline = now() + std::chrono::seconds(settings.scavenge_seconds);
  Fd lock = TRY(lock_cache(cache, CacheLock::alone, deadline));
  while (!path_exists(cache)) {
    TRY(make_cache(cache));
    lock = TRY(lock_cache(cache, CacheLock::alone, deadline));
  }
  for (const Path& entry : list_folder(cache)) {
    const bool doomed = settings.cache_purge || !settings.distribute;
    if (doomed || entry.filename().native().starts_with(kProbeStem)) remove_tree(entry);
  }
  if (layout.identity != 0 && prefix_was_deleted(cache, settings.prefix, layout.identity)) {
    remove_checkpoints(cache);
  }
  anchor_cache(cache, settings.prefix, layout.identity);
  // A full cache must not keep a job from reading the checkpoint that fills it.
  if (!load<Origin>(cache / "origin")) {
    std::ignore = save(cache / "origin", Origin{layout.config.prefix}, Survives::kill);
  }
  share_cache_lock(lock);
  return lock;
}

std::uint64_t establish_identity(const Prefix& prefix) {
  const auto found = prefix.identity();
  if (found != std::uint64_t{0}) return found.value_or(0);
  const std::uint64_t identity = random_token() + 1;
  return prefix.set_identity(identity) ? identity : 0;
}

// Even a run that bypasses the caches takes over what an earlier one left there, and unpacks
// containers there.
Result<bool> needs_caches(Transport& transport, const Settings& settings, const Prefix& prefix,
                          const std::vector<Path>& caches) {
  if (settings.uses_cache()) return true;
  const auto is_packed = [](const Summary& each) { return each.dataset.form == Form::packed; };
  const auto holds_data = [](const Path& cache) { return !DatasetFolder::keys_in(cache).empty(); };
  const bool needed = std::ranges::any_of(caches, holds_data) ||
                      (transport.self() == 0 && std::ranges::any_of(prefix.summaries(), is_packed));
  return TRY(transport.maximum(needed ? 1 : 0)) != 0;
}

Result<> open_cache(Transport& transport, const Settings& settings, Mode mode, const Logger& logger,
                    RankLayout& layout) {
  EngineConfig::Store& store = layout.config.stores.back();
  const auto& keeper_of = layout.keeper_of.back() = TRY(find_keepers(transport, store.cache));
  store.keeper = keeper_of[transport.self()] == transport.self();
  if (mode.cache_domains) store.flushers.process_of = keeper_of;
  const bool busy = store.keeper && !lock_cache(store.cache, CacheLock::alone, now() + 1s);
  if (TRY(transport.maximum(busy ? 1 : 0)) != 0) {
    logger.warn(fmt::format("waiting up to {} s for another run or its workers to leave {}",
                            settings.scavenge_seconds, store.cache));
  }
  auto lock = store.keeper ? take_cache(store.cache, settings, layout) : Fd();
  TRY(agree(transport, outcome_of(lock)));
  layout.locks.push_back(std::move(*lock));
  return {};
}

Result<std::vector<int>> failure_domains(const Settings& settings, const LevelSettings& level,
                                         Mode mode, const RankLayout& layout) {
  const bool by_cache = mode.cache_domains || settings.stores[level.store].spans_nodes;
  Strings names;
  for (std::size_t rank = 0; rank < layout.hosts.size(); ++rank) {
    // Nodes that share a cache lose it together.
    const std::string& host = layout.hosts[by_cache ? layout.keeper_of[level.store][rank] : rank];
    if (level.group == "NODE" || level.group == "WORLD") {
      names.push_back(level.group == "NODE" ? host : "");
      continue;
    }
    auto line = settings.groups.find(host);
    if (line == settings.groups.end()) line = settings.groups.find(host.substr(0, host.find('.')));
    if (line == settings.groups.end() || !line->second.contains(level.group)) {
      return fail(ErrorKind::invalid, "{0} is in no group {1}; add a line GROUPS={0} {1}=NAME",
                  host, level.group);
    }
    names.push_back(line->second.at(level.group));
  }
  return number_names(names);
}

void warn_if_weaker(const LevelSettings& level, const Arrangement& arrangement, Strings& warnings) {
  const int wanted = level.scheme == Scheme::reed_solomon ? level.failures : 1;
  const int borne = arrangement.sets.empty() ? 0 : arrangement.sets[0].failures;
  if (level.bypass || level.scheme == Scheme::single || borne >= wanted) return;
  const std::string warning = fmt::format(
      "{} needs {} failure domains and this run has {}, so the cache bears the loss of {}",
      scheme_name(level.scheme), wanted + 1, borne + 1,
      borne == 0 ? "none" : std::to_string(borne));
  if (!contains(warnings, warning)) warnings.push_back(warning);
}

}  // namespace

std::vector<int> number_names(const Strings& names) {
  std::map<std::string_view, int> numbers;
  std::vector<int> numbered;
  numbered.reserve(names.size());
  for (const std::string& name : names) {
    numbered.push_back(numbers.try_emplace(name, numbers.size()).first->second);
  }
  return numbered;
}

Result<RankLayout> find_layout(Transport& transport, const Settings& settings, Mode mode,
                               const std::string& host, const Logger& logger) {
  const Prefix prefix(settings.prefix, settings.task);
  std::vector<Path> caches;
  for (const StoreSettings& store : settings.stores) {
    const Path cache = cache_path(resolve_path(store.base, "/"), settings.job, prefix.address());
    if (contains(caches, cache)) {
      return fail(ErrorKind::invalid, "the store {} has two names; use one", store.base.native());
    }
    caches.push_back(cache);
  }
  RankLayout layout{.config = {.prefix = prefix.address(), .prefix_size = settings.prefix_size}};
  layout.hosts = TRY(transport.all_gather(host));
  layout.has_caches = TRY(needs_caches(transport, settings, prefix, caches));
  layout.identity = TRY(transport.maximum(transport.self() == 0 ? establish_identity(prefix) : 0));

  std::vector<int> each_its_own(transport.size());
  std::iota(each_its_own.begin(), each_its_own.end(), 0);
  for (const Path& cache : caches) {
    layout.keeper_of.push_back(each_its_own);
    layout.config.stores.push_back({cache, false, {each_its_own, settings.flush_width}});
    if (layout.has_caches) TRY(open_cache(transport, settings, mode, logger, layout));
  }
  Strings warnings;
  for (const LevelSettings& level : settings.levels) {
    Arrangement arrangement = arrange(TRY(failure_domains(settings, level, mode, layout)),
                                      level.scheme, level.set_size, level.failures);
    warn_if_weaker(level, arrangement, warnings);
    layout.config.levels.push_back({level.store, std::move(arrangement)});
  }
  std::ranges::for_each(warnings, logger.warn);
  return layout;
}

}  // namespace davit::ckpt
