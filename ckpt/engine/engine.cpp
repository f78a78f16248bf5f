#include "ckpt/engine/engine.h"

#include "ckpt/redundancy/protect.h"

namespace davit::ckpt {

std::vector<Extent> Engine::own_files(const Cached& cached) const {
  std::vector<Extent> files;
  const DatasetFolder home = folder(cached);
  for (const int part : config_.levels[cached.level].arrangement.parts_at(transport_.self())) {
    if (const auto record = home.read_record(part)) {
      std::ranges::move(home.extents(record->part), std::back_inserter(files));
    }
  }
  return files;
}

Result<> Engine::protect(const Cached& cached, const std::vector<Cached>& replaced) {
  const Arrangement& arrangement = config_.levels[cached.level].arrangement;
  const DatasetFolder home = folder(cached);
  std::vector<Record> records;
  const auto read_records = [&]() -> Result<> {
    for (const int part : arrangement.parts_at(transport_.self())) {
      if (part < cached.dataset.ranks) records.push_back(TRY(home.read_record(part)));
    }
    return {};
  };
  TRY(agree(transport_, read_records()));
  TRY(ckpt::protect(transport_, arrangement, home, cached.dataset, std::move(records)));
  return retire(replaced);
}

Result<> Engine::retire(const std::vector<Cached>& replaced) {
  for (const Cached& old : replaced) {
    if (!TRY(is_owed(old))) TRY(evict(old));
  }
  return {};
}

Result<bool> Engine::is_flushed(DatasetKey key) {
  const bool found = transport_.self() == 0 && Prefix(config_.prefix).summary(key).has_value();
  return TRY(transport_.maximum(found ? 1 : 0)) != 0;
}

Result<bool> Engine::holds(const Cached& cached) {
  const bool here = config_.stores[cached.store].keeper && path_exists(folder(cached).path());
  return TRY(transport_.maximum(here ? 1 : 0)) != 0;
}

Result<bool> Engine::was_flushed(const Cached& cached) {
  return TRY(transport_.maximum(folder(cached).was_flushed() ? 1 : 0)) != 0 ||
         TRY(is_flushed(cached.dataset.key));
}

Result<bool> Engine::is_owed(const Cached& cached) {
  return cached.dataset.output && TRY(holds(cached)) && !TRY(was_flushed(cached));
}

Result<> Engine::flush(const Cached& cached) {
  const Prefix prefix(config_.prefix);
  const Dataset& dataset = cached.dataset;
  if (!TRY(is_flushed(dataset.key))) {
    TRY(ckpt::flush(transport_, config_.stores[cached.store].flushers, PlainCopier(),
                    folder(cached), prefix, dataset));
    if (transport_.self() == 0) prefix.prune(dataset.key, config_.prefix_size);
  }
  if (config_.stores[cached.store].keeper) folder(cached).mark_flushed();
  return dataset.is_checkpoint() ? Result<>() : evict(cached);
}

Result<> Engine::evict(const Cached& cached) {
  // Freeing the pages of a file takes long enough to be worth doing side by side.
  const DatasetFolder home = folder(cached);
  for (const int part : config_.levels[cached.level].arrangement.parts_at(transport_.self())) {
    home.remove_part(part, parity_);
  }
  TRY(barrier(transport_));
  if (config_.stores[cached.store].keeper) remove_tree(home.path());
  return {};
}

}  // namespace davit::ckpt
