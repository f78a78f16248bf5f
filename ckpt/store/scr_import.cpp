#include "ckpt/store/scr_import.h"

#include "ckpt/store/kvtree.h"

namespace davit::ckpt {
namespace {

// The datasets that have been dealt with, by their times, since SCR uses ids again.
struct Imported {
  static constexpr std::string_view kTag = "DVTCKIMP";
  std::vector<std::uint64_t> created_us;
  static auto fields(auto& self) { return std::tie(self.created_us); }
};

struct ScrDataset {
  Dataset dataset;  // With SCR's id as both id and token.
  std::uint64_t created_us = 0;
  std::uint64_t bytes = 0;
  bool complete = false;
  bool rejected = false;
};

// Newest first.
Result<std::vector<ScrDataset>> read_scr_index(const Path& prefix) {
  const Path file = prefix / ".scr/index.scr";
  const KvTree index = path_exists(file) ? TRY(read_kvtree(file)) : KvTree();
  if (index.number("VERSION") != 2) return fail("they are older than SCR 3");
  const std::uint64_t current = index.at("NAME").at(index.text("CURRENT")).number("DSET");
  std::vector<ScrDataset> all;
  for (const KvTree& entry : index.at("DSET").children) {
    const KvTree& facts = entry.at("DSET");
    const std::uint64_t id = facts.number("ID");
    const bool checkpoint = facts.number("FLAG_CKPT") != 0;
    all.push_back(
        {{.key = {id, id},
          .name = facts.text("NAME"),
          .number = checkpoint ? std::max<std::uint64_t>(facts.number("CKPT"), 1) : 0,
          .output = !checkpoint || facts.number("FLAG_OUTPUT") != 0,
          .created_ms = static_cast<std::int64_t>(facts.number("CREATED") / 1000)},
         facts.number("CREATED"),
         facts.number("SIZE"),
         entry.number("COMPLETE") == 1,
         checkpoint && (!entry.at("FAILED").key.empty() || (current > 0 && id > current))});
  }
  std::ranges::sort(all, std::greater(), [](const ScrDataset& each) { return each.dataset.key; });
  return all;
}

// The parts with only their files' names. A shared file goes to the lowest of its ranks.
Result<std::vector<Part>> read_scr_parts(const Path& prefix, std::uint64_t id) {
  const Path folder = prefix / fmt::format(".scr/scr.dataset.{}", id);
  const std::uint64_t ranks = TRY(read_kvtree(folder / "rank2file")).number("RANKS");
  std::map<int, KvTree> of_rank;
  for (const Path& file : list_folder(folder)) {
    if (!file.filename().native().starts_with("rank2file.0.")) continue;
    const KvTree shard = TRY(read_kvtree(file));
    for (const KvTree& rank : shard.at("RANK").children) {
      of_rank[parse_integer<int>(rank.key).value_or(-1)] = rank;
    }
  }
  if (ranks == 0 || of_rank.size() != ranks) return fail("{} lacks ranks", folder.native());
  std::vector<Part> parts(ranks);
  std::map<std::string, int> owners;
  for (int rank = 0; rank < std::ssize(parts); ++rank) {
    parts[rank].index = rank;
    for (const KvTree& file : of_rank[rank].at("FILE").children) {
      const std::string name = Path(file.key).lexically_normal();
      const int owner = owners.try_emplace(name, rank).first->second;
      if (owner == rank) parts[rank].files.push_back({name});
      if (owner != rank) parts[rank].borrowed.push_back({name, owner});
    }
    TRY(check_names(parts[rank]));
  }
  return parts;
}

// `taken` has the names in SCR's newer datasets. SCR's index goes on listing what they replaced.
Result<std::vector<Part>> find_scr_files(const Path& prefix, const ScrDataset& theirs,
                                         std::set<std::string>& taken) {
  std::vector<Part> parts = TRY(read_scr_parts(prefix, theirs.dataset.key.id));
  bool replaced = false;
  for (const Part& part : parts) {
    for (const File& file : part.files) replaced = !taken.insert(file.name).second || replaced;
  }
  if (replaced) return fail("a later dataset has replaced its files");
  std::uint64_t bytes = 0;
  for (Part& part : parts) {
    for (File& file : part.files) file = TRY(describe_file(prefix / file.name, file.name));
    bytes += part.size();
  }
  if (bytes != theirs.bytes) return fail("it has {} bytes instead of {}", bytes, theirs.bytes);
  return parts;
}

Result<> record_import(const Prefix& prefix, const ScrDataset& theirs,
                       const std::vector<Part>& parts) {
  Dataset dataset = theirs.dataset;
  dataset.ranks = static_cast<int>(parts.size());
  TRY(prefix.mark_imported(dataset.key));
  TRY(prefix.set_verdict(dataset.key, {.rejected = theirs.rejected}));
  TRY(prefix.commit(dataset,
                    [&](int rank) { return Result<StoredPart>({dataset.key, parts[rank]}); }));
  prefix.finish(dataset.key);
  return {};
}

Result<> import_all(const Prefix& prefix, Newest newest, Strings& problems) {
  const Path record = prefix.own() / "imported";
  Imported done = load<Imported>(record).value_or(Imported());
  std::vector<ScrDataset> all = TRY(read_scr_index(prefix.path()));
  const auto is_new = [&](const ScrDataset& each) {
    return each.complete && !contains(done.created_us, each.created_us);
  };
  if (std::ranges::none_of(all, is_new)) return {};

  std::set<std::string> taken;
  std::vector<std::pair<ScrDataset, std::vector<Part>>> found;
  for (const ScrDataset& theirs : all) {
    auto parts = find_scr_files(prefix.path(), theirs, taken);
    if (!is_new(theirs)) continue;
    if (parts) {
      found.emplace_back(theirs, std::move(*parts));
    } else if (found.empty() && theirs.dataset.created_ms > newest.created_ms) {
      // It stays new, in case the cause is cured before the run has gone on without it.
      problems.push_back(
          fmt::format("cannot import SCR's {}: {}", theirs.dataset.name, parts.error().message));
    } else {
      done.created_us.push_back(theirs.created_us);
    }
  }
  std::ranges::reverse(found);
  for (auto& [theirs, parts] : found) {
    // Ids must follow time. Zero puts it before all that this library has written.
    std::uint64_t& id = theirs.dataset.key.id;
    const bool later = theirs.dataset.created_ms > newest.created_ms;
    id = later ? std::max(id, newest.id + 1) : 0;
    newest.id = std::max(newest.id, id);
    TRY(record_import(prefix, theirs, parts));
    done.created_us.push_back(theirs.created_us);
  }
  return save(record, done, Survives::power_loss);
}

}  // namespace

bool has_scr_index(const Path& prefix) {
  return path_exists(prefix / ".scr/index.scr") || path_exists(prefix / "index.scr");
}

Strings import_from_scr(const Prefix& prefix, Newest newest) {
  Strings problems;
  if (!has_scr_index(prefix.path())) return problems;
  if (const Result<> outcome = import_all(prefix, newest, problems); !outcome) {
    problems.push_back(
        fmt::format("cannot import the datasets of LLNL's SCR in {}: {}. They are left as they are",
                    prefix.path().native(), outcome.error().message));
  }
  return problems;
}

}  // namespace davit::ckpt
