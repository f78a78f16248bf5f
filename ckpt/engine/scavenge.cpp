#include "ckpt/engine/scavenge.h"

#include <sys/stat.h>

#include <list>

#include "ckpt/engine/flush.h"
#include "ckpt/redundancy/restore.h"
#include "ckpt/store/cache.h"
#include "ckpt/store/pending_scavenge.h"

namespace davit::ckpt {
namespace {

// How long nothing new must arrive before the missing parts are rebuilt.
constexpr Duration kPatience = 2s;

bool is_orphaned(const Path& cache, const Prefix& prefix) {
  const auto identity = prefix.identity();
  return identity && prefix_was_deleted(cache, prefix.path(), *identity);
}

// An older dataset's files must not replace a newer one's of the same names.
bool is_overtaken(const Prefix& prefix, const Summary& summary) {
  return std::ranges::any_of(prefix.summaries(), [&](const Summary& other) {
    return other.dataset.key > summary.dataset.key && other.dataset.form == Form::published &&
           other.names_sum == summary.names_sum;
  });
}

enum class Concurrency { alone, with_other_scavengers };

Result<> finish_publishing(const Prefix& prefix, const Summary& summary, Concurrency concurrency) {
  const Dataset& dataset = summary.dataset;
  // Another scavenger may be about to publish a newer one under the same names, and a mixture of
  // the two would be neither. It can be restarted from where it is, and the next run publishes it.
  const auto is_arriving = [&](DatasetKey key) {
    return key > dataset.key && !prefix.summary(key);
  };
  if (concurrency != Concurrency::alone && !dataset.output &&
      std::ranges::any_of(prefix.keys(), is_arriving))
    return {};
  if (!is_overtaken(prefix, summary)) {
    Sums contested;
    for (int rank = 0; rank < dataset.ranks; ++rank) {
      const Part part = TRY(prefix.read_part(dataset.key, rank)).part;
      std::ranges::copy(prefix.contested(dataset, part), std::back_inserter(contested));
    }
    TRY(prefix.make_way(dataset.key, contested));
    for (int rank = 0; rank < dataset.ranks; ++rank) {
      TRY(prefix.publish(dataset, TRY(prefix.read_part(dataset.key, rank)).part));
    }
  }
  prefix.finish(dataset.key);
  return {};
}

Result<> assemble(const Prefix& prefix, Dataset dataset, Concurrency concurrency) {
  SoloTransport solo;
  const Placement placement{{0}, std::vector(dataset.ranks, 0)};
  const Restored restored =
      TRY(restore(solo, placement, prefix.folder(dataset.key), dataset, CheckLevel::sizes));
  if (dataset.form == Form::packed) dataset.form = Form::kept;
  TRY(prefix.commit(dataset, [&](int rank) -> Result<StoredPart> {
    return StoredPart{dataset.key, restored.records[rank].part};
  }));
  return finish_publishing(prefix, TRY(prefix.summary(dataset.key)), concurrency);
}

Result<> deposit_parity(const DatasetFolder& from, const DatasetFolder& to, const Record& record) {
  for (int slot = 0; slot < record.set.failures; ++slot) {
    const Extent extent = from.parity_extent(record, slot);
    IncomingFiles incoming = TRY(
        IncomingFiles::expect(to.path(), to.path(), {{extent.path.filename(), extent.size, 0600}}));
    BlockStream source = from.parity(record, slot);
    BlockStream target = incoming.stream(source.sums());
    TRY(PlainCopier().copy(source, target));
    TRY(incoming.commit());
  }
  return {};
}

// What is damaged stays behind, and the rest may still help to rebuild it.
Result<> deposit(const DatasetFolder& from, const DatasetFolder& to, int part, Scavenged& report) {
  auto record = from.read_record(part);
  if (!record) {
    report.damage.push_back(record.error().message);
    return {};
  }
  for (const auto& copied :
       {from.copy_data(record->part, to, PlainCopier()), deposit_parity(from, to, *record)}) {
    if (!copied && copied.error().kind != ErrorKind::invalid) return copied;
    if (!copied) report.damage.push_back(copied.error().message);
  }
  ++report.parts;
  return to.write_record(*record, Survives::power_loss);
}

// Returns once the dataset is whole, or nothing more is to be expected for now.
void await_the_others(const Prefix& prefix, const Dataset& dataset) {
  const DatasetFolder home = prefix.folder(dataset.key);
  const auto ranks_in = [&] {
    return std::ranges::count_if(home.parts(), [&](int part) { return part < dataset.ranks; });
  };
  auto count = ranks_in();
  for (decltype(count) before = -1; count < dataset.ranks && count != before; count = ranks_in()) {
    before = count;
    for (const Instant until = now() + kPatience; now() < until;) {
      if (prefix.summary(dataset.key)) return;
      std::this_thread::sleep_for(100ms);
    }
  }
  // One process is enough. If it dies, or the parts are too few, a later one or the next run tries.
  const Path claim = home.path() / fmt::format("claim.{}", home.parts().size());
  if (!prefix.summary(dataset.key) && ::mkdir(claim.c_str(), 0700) == 0) {
    std::ignore = assemble(prefix, dataset, Concurrency::with_other_scavengers);
  }
}

Result<Scavenged> save_dataset(const DatasetFolder& cached, const Prefix& prefix,
                               const Dataset& dataset) {
  Scavenged report{dataset};
  for (const int part : cached.parts()) {
    if (prefix.summary(dataset.key)) break;
    // Whoever commits the dataset also clears away what others are still copying.
    const Result<> deposited = deposit(cached, prefix.folder(dataset.key), part, report);
    if (!deposited && !prefix.summary(dataset.key)) return fail(deposited.error());
  }
  if (const auto summary = prefix.summary(dataset.key)) {
    TRY(finish_publishing(prefix, *summary, Concurrency::with_other_scavengers));
  } else {
    await_the_others(prefix, dataset);
  }
  report.whole = prefix.summary(dataset.key).has_value();
  return report;
}

Result<std::vector<Scavenged>> scavenge(const std::vector<Path>& caches, const Prefix& prefix) {
  std::multimap<DatasetKey, Path, std::greater<>> cached;
  for (const Path& cache : caches) {
    for (const DatasetKey key : DatasetFolder::keys_in(cache)) cached.emplace(key, cache);
  }
  std::vector<Scavenged> reports;
  for (const auto& [key, cache] : cached) {
    const DatasetFolder folder(cache, key);
    const auto record = folder.any_record();
    if (!record) continue;
    const Dataset& dataset = record->dataset;
    if (const auto summary = prefix.summary(key)) {
      if (prefix.is_unfinished(key))
        TRY(finish_publishing(prefix, *summary, Concurrency::with_other_scavengers));
      continue;
    }
    const bool owed = dataset.output && !folder.was_flushed();
    const bool outdated = prefix.is_finished(key) ||
                          std::ranges::any_of(prefix.summaries(), [&](const Summary& other) {
                            return other.dataset.key > dataset.key &&
                                   other.dataset.is_checkpoint() &&
                                   other.dataset.ranks == dataset.ranks &&
                                   !prefix.verdict(other.dataset.key).rejected;
                          });
    if (prefix.verdict(key).rejected || (outdated && !owed)) continue;
    reports.push_back(TRY(save_dataset(folder, prefix, dataset)));
  }
  return reports;
}

}  // namespace

Result<std::vector<Scavenged>> scavenge_caches(const std::vector<Path>& caches, bool clean,
                                               Instant deadline) {
  Result<> outcome;
  std::map<std::string, std::vector<Path>> caches_of;
  for (const Path& cache : caches) {
    if (!path_exists(cache)) continue;
    // Only a folder that says it is a cache is ever removed.
    const auto origin =
        check_cache_owner(cache).and_then([&] { return load<Origin>(cache / "origin"); });
    keep_first(outcome, outcome_of(origin));
    if (origin) caches_of[origin->prefix].push_back(cache);
  }
  std::list<PendingScavenge> pending;
  for (const auto& [prefix, own] : caches_of) {
    const Prefix home(prefix);
    const auto has_work = [&](const Path& cache) {
      return !DatasetFolder::keys_in(cache).empty() && !is_orphaned(cache, home);
    };
    if (std::ranges::any_of(own, has_work)) pending.emplace_back(home);
  }

  std::vector<Scavenged> reports;
  const auto save_all = [&](const Prefix& prefix, const std::vector<Path>& own) -> Result<> {
    std::vector<Fd> locks;
    locks.reserve(own.size());
    for (const Path& cache : own) {
      auto lock = lock_cache(cache, CacheLock::alone, deadline);
      // The scavenger of another node that shares it may have been quicker.
      if (!lock && path_exists(cache)) return fail(lock.error());
      if (lock) locks.push_back(std::move(*lock));
      if (is_orphaned(cache, prefix)) remove_checkpoints(cache);
    }
    std::ranges::move(TRY(scavenge(own, prefix)), std::back_inserter(reports));
    if (clean) std::ranges::for_each(own, remove_tree);
    return {};
  };
  for (const auto& [prefix, own] : caches_of) keep_first(outcome, save_all(Prefix(prefix), own));
  TRY(outcome);
  return reports;
}

Result<> deposit_parts(const DatasetFolder& cached, const DatasetFolder& in_prefix) {
  Scavenged report;
  for (const int part : cached.parts()) TRY(deposit(cached, in_prefix, part, report));
  return {};
}

Strings settle(const Prefix& prefix) {
  Strings problems;
  std::vector<DatasetKey> keys = prefix.keys();
  std::ranges::reverse(keys);
  for (const DatasetKey key : keys) {
    const auto summary = prefix.summary(key);
    Result<> outcome;
    if (summary) {
      if (prefix.is_unfinished(key))
        outcome = finish_publishing(prefix, *summary, Concurrency::alone);
    } else if (summary.error().kind != ErrorKind::not_found) {
      outcome = fail(summary.error());
    } else if (const auto record = prefix.folder(key).any_record()) {
      outcome = about(fmt::format("{} was saved only in part", record->dataset.name),
                      assemble(prefix, record->dataset, Concurrency::alone));
    }
    if (!outcome) problems.push_back(outcome.error().message);
  }
  return problems;
}

}  // namespace davit::ckpt
