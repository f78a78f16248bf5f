#include "ckpt/store/inventory.h"

#include <set>

#include "ckpt/config/settings.h"
#include "ckpt/engine/transport.h"
#include "ckpt/store/cache.h"
#include "ckpt/store/job_folder.h"
#include "common/model/launch_files.h"

namespace davit::ckpt {
namespace {

Found found_in_prefix(const Prefix& prefix, DatasetKey key) {
  const DatasetFolder folder = prefix.folder(key);
  const auto summary = prefix.summary(key);
  if (summary) return {summary->dataset, folder, false, "flushed", summary->files, summary->bytes};
  return {folder.any_record().value_or(Record{{key}}).dataset, folder, false,
          summary.error().kind == ErrorKind::not_found ? "incomplete" : "unreadable"};
}

Found found_in_cache(const Path& cache, DatasetKey key) {
  Found found{{key}, {cache, key}, true, "incomplete"};
  for (const int part : found.folder.parts()) {
    const auto record = found.folder.read_record(part);
    if (found.state != "unreadable") {
      found.state = !record ? "unreadable" : record->set.members.empty() ? "written" : "protected";
    }
    if (!record) continue;
    found.dataset = record->dataset;
    found.files += record->part.files.size();
    found.bytes += record->part.size();
  }
  return found;
}

Result<> verify_cached(const DatasetFolder& folder, int part) {
  Record record = TRY(folder.read_record(part));
  TRY(folder.verify_data(record.part));
  return folder.verify_parity(record);
}

}  // namespace

Result<std::vector<Places>> find_places(const std::string& prefix, const std::string& job) {
  Environment environment = own_environment();
  if (!prefix.empty()) environment["SCR_PREFIX"] = prefix;
  const Path cwd = working_directory();
  const Config config =
      TRY(make_config(TRY(read_config_files({}, environment, cwd)), {}, environment));

  // Which mode the application runs in, and so its default store, is not known here.
  std::set<Path> bases;
  Path folder;
  for (const bool paper : {false, true}) {
    const Settings settings = TRY(make_settings(config, environment, {.paper = paper}, cwd));
    folder = settings.prefix;
    for (const StoreSettings& store : settings.stores) bases.insert(resolve_path(store.base, cwd));
  }
  if (const auto base = agents_store(RunDir::from_environment().path()))
    bases.insert(resolve_path(*base, cwd));
  std::vector<Prefix> prefixes = Prefix(folder).tasks();
  prefixes.emplace(prefixes.begin(), folder, "");
  std::vector<Places> all;
  for (const Prefix& each : prefixes) {
    Places& places = all.emplace_back(Places{each});
    for (const Path& base : bases) {
      std::ranges::move(expand_glob(cache_path(base, job, each.address())),
                        std::back_inserter(places.caches));
    }
  }
  for (const Path& each : list_folder(jobs_folder(folder)))
    all.push_back({Prefix(each, ""), {}, each.filename()});
  std::error_code error;
  if (all[0].caches.empty() && !std::filesystem::is_directory(folder, error)) {
    return fail(ErrorKind::not_found, "{} is no folder; name the job's SCR_PREFIX",
                folder.native());
  }
  return all;
}

std::vector<Found> take_inventory(const Places& places) {
  const Prefix& prefix = places.prefix;
  std::vector<Found> all;
  for (const DatasetKey key : prefix.keys()) all.push_back(found_in_prefix(prefix, key));
  for (const Path& cache : places.caches) {
    for (const DatasetKey key : DatasetFolder::keys_in(cache))
      all.push_back(found_in_cache(cache, key));
  }
  for (Found& found : all) {
    found.task = prefix.task();
    found.job = places.job;
    if (!found.dataset.is_checkpoint() || found.state == "incomplete") continue;
    if (prefix.is_finished(found.dataset.key)) found.state = "finished";
    if (prefix.verdict(found.dataset.key).rejected) found.state = "rejected";
  }
  std::ranges::sort(all, std::greater(),
                    [](const Found& found) { return std::pair(found.dataset.key, !found.cached); });
  return all;
}

Strings find_damage(const Prefix& prefix, const Found& found) {
  Strings problems;
  const auto note = [&](const Result<>& result) {
    if (!result && !contains(problems, result.error().message)) {
      problems.push_back(result.error().message);
    }
  };
  const Dataset& dataset = found.dataset;
  if (found.cached) {
    for (const int part : found.folder.parts()) note(verify_cached(found.folder, part));
    return problems;
  }
  note(outcome_of(prefix.summary(dataset.key)));
  for (int rank = 0; rank < dataset.ranks; ++rank) {
    const auto stored = prefix.read_part(dataset.key, rank);
    note(stored ? prefix.verify(dataset, *stored) : outcome_of(stored));
  }
  return problems;
}

}  // namespace davit::ckpt
