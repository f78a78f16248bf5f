#include "ckpt/scr/shared_files.h"

#include "ckpt/redundancy/encoder.h"

namespace davit::ckpt {
namespace {

struct Claim {
  std::uint64_t name_sum = 0;
  std::uint64_t pattern = 0;
  int rank = 0;
  static auto fields(auto& self) { return std::tie(self.name_sum, self.pattern, self.rank); }
};

}  // namespace

std::uint64_t NameHistory::pattern_of(const std::string& name) {
  return checksum(join(split(name, "0123456789"), "#"));
}

bool NameHistory::is_local(const std::string& name) const {
  const auto found = local_.find(pattern_of(name));
  return found != local_.end() && found->second;
}

void NameHistory::note(std::uint64_t pattern, bool local) {
  bool& always = local_.try_emplace(pattern, true).first->second;
  always = always && local;
}

Failure refuse_shared_file(const std::string& name) {
  return fail(ErrorKind::conflict,
              "{} is refused: ranks on several nodes share it, and each node has its own cache. "
              "Set SCR_CACHE_BYPASS=1, or an SCR_CACHE_BASE that all nodes share",
              name);
}

Result<Part> claim_files(Transport& transport, const std::vector<int>& keeper_of,
                         const Locator& locate, const std::set<std::string>& names,
                         const std::set<std::string>& in_prefix, NameHistory& history) {
  const int self = transport.self();
  Result<> outcome;
  std::set<std::uint64_t> sums;
  std::vector<Claim> mine;
  for (const std::string& name : names) {
    if (!sums.insert(checksum(name)).second) {
      keep_first(outcome, fail("{} has the hash of another name; rename it", name));
    }
    mine.push_back({checksum(name), NameHistory::pattern_of(name), self});
  }

  // Claims come in the order of ranks.
  std::map<std::uint64_t, int> owner_of;
  std::set<std::uint64_t> spread;
  for (const Claim& claim : TRY(gather_lists(transport, mine))) {
    const int owner = owner_of.try_emplace(claim.name_sum, claim.rank).first->second;
    const bool local = keeper_of[owner] == keeper_of[claim.rank];
    history.note(claim.pattern, local);
    if (!local) spread.insert(claim.name_sum);
  }

  Part part{.index = self};
  for (const std::string& name : names) {
    const int owner = owner_of[checksum(name)];
    if (spread.contains(checksum(name)) && !in_prefix.contains(name)) {
      keep_first(outcome, refuse_shared_file(name));
    } else if (owner != self) {
      part.borrowed.push_back({name, owner});
    } else if (auto file = describe_file(locate(name), name)) {
      part.files.push_back(std::move(*file));
    } else {
      keep_first(outcome, about("a file was routed but not written", outcome_of(file)));
    }
  }
  TRY(agree(transport, outcome));
  return part;
}

Result<> lend_files(Transport& transport, const std::vector<int>& keeper_of,
                    const DatasetFolder& folder, const Part& part) {
  const int self = transport.self();
  std::vector<Borrowed> far;
  std::ranges::copy_if(part.borrowed, std::back_inserter(far), [&](const Borrowed& file) {
    return keeper_of[file.owner] != keeper_of[self];
  });
  const auto wishes = TRY(gather(transport, far));

  Result<> outcome;
  std::set<std::pair<int, std::string>> served;
  const auto lend = [&](const Borrowed& wish, int rank) -> Result<> {
    const Path path = folder.files() / wish.name;
    File file;
    if (self == wish.owner) {
      file = *std::ranges::find(part.files, wish.name, &File::name);
      TRY(exchange_addressed(transport, {{rank, pack(file)}}, {}));
    } else {
      file = TRY(unpack<File>(TRY(exchange_addressed(transport, {}, {wish.owner}))[0]));
    }
    auto incoming = folder.expect(self == rank ? std::vector{file} : std::vector<File>());
    Streams pieces;
    pieces.inputs.emplace(StreamId(), BlockStream({{path, file.size}}, {}));
    // Without a place for it, the bytes must still be taken off the owner's hands.
    pieces.outputs.emplace(
        StreamId(), incoming ? incoming->stream({}) : BlockStream({{"/dev/null", file.size}}, {}));
    TRY(run_coding_plans(
        transport,
        {{{.length = file.size, .process = rank}, {{.length = file.size, .process = wish.owner}}}},
        pieces));
    return TRY(std::move(incoming)).commit();
  };
  for (int rank = 0; rank < transport.size(); ++rank) {
    for (const Borrowed& wish : wishes[rank]) {
      const bool first = served.emplace(keeper_of[rank], wish.name).second;
      if (first && (self == rank || self == wish.owner)) keep_first(outcome, lend(wish, rank));
    }
  }
  return agree(transport, outcome);
}

}  // namespace davit::ckpt
