#include "ckpt/scr/shared_files.h"

#include <set>

#include "ckpt/redundancy/encoder.h"

namespace davit::ckpt {
namespace {

struct Claim {
  std::uint64_t name_sum = 0;
  int rank = 0;
  std::uint64_t size = 0;
  static auto fields(auto& self) { return std::tie(self.name_sum, self.rank, self.size); }
};

// `copies` has one claim for each cache, the owner's first.
Result<> merge_copies(Transport& transport, const Path& path, std::span<const Claim> copies) {
  const bool owner = copies[0].rank == transport.self();
  CodingPlan coding{.output = {.process = copies[0].rank}, .overlay = true};
  for (const Claim& copy : copies) {
    coding.inputs.push_back({.length = copy.size, .process = copy.rank});
    coding.output.length = std::max(coding.output.length, copy.size);
  }
  // The owner's file is overwritten in place: each block is read before it is written.
  Streams pieces;
  for (const Claim& copy : copies) {
    if (copy.rank != transport.self()) continue;
    pieces.inputs.emplace(StreamId(), BlockStream({{path, copy.size}}, {}));
  }
  if (owner) {
    pieces.outputs.emplace(StreamId(), BlockStream({{path, coding.output.length}}, {}));
  }
  return run_coding_plans(transport, {coding}, pieces);
}

Result<> merge_file(Transport& transport, const Path& path, const std::vector<Claim>& copies,
                    const File& file) {
  constexpr std::size_t kCopiesAtOnce = 32;
  Result<> outcome;
  Claim merged = copies[0];
  for (std::size_t next = 1; next < copies.size(); next += kCopiesAtOnce) {
    std::vector<Claim> batch{merged};
    const auto rest = std::span(copies).subspan(next);
    std::ranges::copy(rest.first(std::min(rest.size(), kCopiesAtOnce)), std::back_inserter(batch));
    keep_first(outcome, merge_copies(transport, path, batch));
    merged.size = std::ranges::max(batch, {}, &Claim::size).size;
  }
  return about(fmt::format("cannot join the nodes' copies of {}", file.name), outcome);
}

}  // namespace

Result<Part> claim_files(Transport& transport, const std::vector<int>& keeper_of,
                         const Locator& locate, const Strings& names) {
  const int self = transport.self();
  Result<> outcome;
  std::map<std::uint64_t, File> files;
  std::vector<Claim> mine;
  for (const std::string& name : names) {
    auto file = describe_file(locate(name), name);
    if (file && !files.emplace(checksum(name), *file).second) {
      file = fail("{} has the hash of another name; rename it", name);
    }
    keep_first(outcome, outcome_of(file));
    if (file) mine.push_back({checksum(name), self, file->size});
  }
  TRY(agree(transport, about("a file was routed but not written", outcome)));

  // Claims come in the order of ranks. Only the first of each cache is kept.
  std::map<std::uint64_t, std::vector<Claim>> copies_of;
  std::set<std::pair<std::uint64_t, int>> seen;
  for (const Claim& claim : TRY(gather_lists(transport, mine))) {
    if (files.contains(claim.name_sum) &&
        seen.emplace(claim.name_sum, keeper_of[claim.rank]).second) {
      copies_of[claim.name_sum].push_back(claim);
    }
  }

  Part part{.index = self};
  for (const auto& [sum, copies] : copies_of) {
    File& file = files[sum];
    const bool owner = copies[0].rank == self;
    if (copies.size() > 1 && std::ranges::count(copies, self, &Claim::rank) > 0) {
      keep_first(outcome, merge_file(transport, locate(file.name), copies, file));
      if (!owner) remove_file(locate(file.name));
      if (owner) file = describe_file(locate(file.name), file.name).value_or(file);
    }
    if (owner) part.files.push_back(file);
    if (!owner) part.borrowed.push_back({file.name, copies[0].rank});
  }
  std::ranges::sort(part.files, {}, &File::name);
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
