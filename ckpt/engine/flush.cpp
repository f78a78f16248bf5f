#include "ckpt/engine/flush.h"

#include <fcntl.h>
#include <sys/stat.h>

namespace davit::ckpt {
namespace {

// Does `work` for each of this process's ranks, when its turn comes.
Result<> in_turns(Transport& transport, const CopyGroup& copiers,
                  const std::function<Result<>(int)>& work) {
  std::map<int, std::vector<int>> ranks_of;
  for (int rank = 0; rank < std::ssize(copiers.process_of); ++rank) {
    ranks_of[copiers.process_of[rank]].push_back(rank);
  }
  for (auto next = ranks_of.begin(); next != ranks_of.end();) {
    Result<> outcome;
    for (int taken = 0; taken < copiers.width && next != ranks_of.end(); ++taken, ++next) {
      if (next->first != transport.self()) continue;
      for (const int rank : next->second) {
        if (outcome) outcome = work(rank);
      }
    }
    TRY(agree(transport, outcome));
  }
  return {};
}

struct Share {
  int rank = 0;
  std::uint64_t size = 0;
  static auto fields(auto& self) { return std::tie(self.rank, self.size); }
};

// Each rank's data starts on a block of the file system, so that no two writers share one.
Result<> place_in_containers(Transport& transport, const Prefix& prefix,
                             std::map<int, StoredPart>& mine) {
  struct stat status{};
  ::stat(prefix.path().c_str(), &status);
  const auto alignment = TRY(transport.maximum(std::max<std::uint64_t>(status.st_blksize, 4096)));
  std::vector<Share> shares;
  shares.reserve(mine.size());
  for (const auto& [rank, stored] : mine) shares.push_back({rank, stored.part.size()});
  shares = TRY(gather_lists(transport, shares));
  std::ranges::sort(shares, {}, &Share::rank);
  std::uint64_t offset = 0;
  for (const Share& share : shares) {
    if (share.rank % kRanksInContainer == 0) offset = 0;
    if (mine.contains(share.rank)) mine[share.rank].container_offset = offset;
    offset += divide_up(share.size, alignment) * alignment;
  }
  return {};
}

Result<> pack_part(const Copier& copier, const DatasetFolder& cache, const Prefix& prefix,
                   const Dataset& dataset, StoredPart& stored) {
  const std::vector<Extent> place = prefix.extents(dataset, stored);
  TRY(make_user_folder(place[0].path.parent_path()));
  TRY(open_file(place[0].path, O_WRONLY | O_CREAT, 0600));
  BlockStream source = cache.data(stored.part);
  BlockStream target(place, stored.part.sums);
  TRY(copier.copy(source, target));
  TRY(cache.check_untouched(stored.part));
  stored.part.sums = source.sums();
  return sync_file(place[0].path);
}

}  // namespace

Result<> flush(Transport& transport, const CopyGroup& copiers, const Copier& copier,
               const DatasetFolder& cache, const Prefix& prefix, const Dataset& dataset) {
  std::map<int, StoredPart> mine;
  Result<> outcome;
  for (int rank = 0; rank < dataset.ranks && outcome; ++rank) {
    if (copiers.process_of[rank] != transport.self()) continue;
    auto record = cache.read_record(rank);
    if (record) mine[rank] = {dataset.key, std::move(record->part)};
    if (!record) outcome = fail(ErrorKind::invalid, "{}", record.error().message);
  }
  TRY(agree(transport, outcome));

  const bool packed = dataset.form == Form::packed;
  if (packed) TRY(place_in_containers(transport, prefix, mine));
  TRY(in_turns(transport, copiers, [&](int rank) {
    return packed ? pack_part(copier, cache, prefix, dataset, mine[rank])
                  : cache.copy_data(mine[rank].part, prefix.folder(dataset.key), copier);
  }));
  std::vector<StoredPart> parts;
  parts.reserve(mine.size());
  for (auto& [rank, stored] : mine) parts.push_back(std::move(stored));
  return commit_parts(transport, copiers, prefix, dataset, parts);
}

Result<> commit_parts(Transport& transport, const CopyGroup& copiers, const Prefix& prefix,
                      const Dataset& dataset, const std::vector<StoredPart>& mine) {
  Result<> outcome;
  if (transport.self() == 0) {
    // One part at a time, so that the size of the job does not bound it.
    auto own = mine.begin();
    outcome = prefix.commit(dataset, [&](int rank) -> Result<StoredPart> {
      if (copiers.process_of[rank] == 0) return *own++;
      return unpack<StoredPart>(
          TRY(exchange_addressed(transport, {}, {copiers.process_of[rank]}))[0]);
    });
  } else {
    for (const StoredPart& stored : mine)
      TRY(exchange_addressed(transport, {{0, pack(stored)}}, {}));
  }
  TRY(agree(transport, outcome));

  Sums contested;
  for (const StoredPart& stored : mine) {
    std::ranges::copy(prefix.contested(dataset, stored.part), std::back_inserter(contested));
  }
  contested = TRY(gather_lists(transport, contested));
  if (transport.self() == 0) outcome = prefix.make_way(dataset.key, contested);
  TRY(agree(transport, outcome));
  for (const StoredPart& stored : mine) keep_first(outcome, prefix.publish(dataset, stored.part));
  TRY(agree(transport, outcome));
  if (transport.self() == 0) prefix.finish(dataset.key);
  return {};
}

Result<> fetch(Transport& transport, const CopyGroup& copiers, const Copier& copier,
               const Prefix& prefix, const DatasetFolder& cache, const Dataset& dataset) {
  return in_turns(transport, copiers, [&](int rank) -> Result<> {
    const StoredPart stored = TRY(prefix.read_part(dataset.key, rank));
    const std::vector<Extent> where = prefix.extents(dataset, stored);
    if (dataset.form != Form::packed) TRY(check_sizes(where));
    IncomingFiles incoming = TRY(cache.expect(stored.part.files));
    {
      BlockStream source(where, stored.part.sums);
      BlockStream target = incoming.stream(stored.part.sums);
      TRY(copier.copy(source, target));
    }
    TRY(incoming.commit());
    return cache.write_record({dataset, stored.part}, Survives::kill);
  });
}

}  // namespace davit::ckpt
