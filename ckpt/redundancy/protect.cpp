#include "ckpt/redundancy/protect.h"

#include <fcntl.h>
#include <unistd.h>

namespace davit::ckpt {
namespace {

struct ParityState {
  int part = 0;
  std::uint64_t size = 0;
  std::uint64_t set_sum = 0;  // Tells which set its present parity is for.
  static auto fields(auto& self) { return std::tie(self.part, self.size, self.set_sum); }
};

Result<> size_spare(const Extent& spare) {
  const Fd fd = TRY(open_file(spare.path, O_WRONLY | O_CREAT, 0600));
  if (::ftruncate(fd.get(), static_cast<off_t>(spare.size)) != 0) {
    return fail_errno("cannot write {}", spare.path.native());
  }
  return {};
}

class Protection {
 public:
  Protection(Transport& transport, const Arrangement& arrangement, const DatasetFolder& folder)
      : transport_(transport), arrangement_(arrangement), folder_(folder) {}

  Result<> run(const Dataset& dataset, std::vector<Record> records) {
    for (const int part : arrangement_.parts_at(transport_.self())) {
      records_[part] = {dataset, {.index = part}};
    }
    for (Record& record : records) records_[record.part.index] = std::move(record);
    TRY(size_sets());

    // All processes take their sets in one order, so none waits for one that waits for it.
    Result<> outcome;
    for (const Set& set : sets_) keep_first(outcome, encode(set));
    for (auto& [index, record] : records_) {
      if (outcome && !record.part.sealed()) outcome = folder_.verify_data(record.part);
    }
    TRY(agree(transport_, outcome));
    TRY(swap_copies());
    return agree(transport_, commit());
  }

 private:
  bool is_mine(int part) const { return records_.contains(part); }

  Result<> size_sets() {
    std::vector<ParityState> mine;
    mine.reserve(records_.size());
    for (const auto& [index, record] : records_) {
      mine.push_back({index, record.part.size(), checksum(pack(record.set))});
    }
    parity_states_ = TRY(gather_lists(transport_, mine));
    std::ranges::sort(parity_states_, {}, &ParityState::part);
    for (const Set& set : arrangement_.sets) {
      if (std::ranges::none_of(set.members, [&](int part) { return is_mine(part); })) continue;
      Set& sized = sets_.emplace_back(set);
      for (const int part : set.members) sized.sizes.push_back(parity_states_[part].size);
    }
    return {};
  }

  Result<> encode(const Set& set) {
    const Stripes stripes(set);
    const std::uint64_t set_sum = checksum(pack(set));
    Result<> outcome;
    Streams streams;
    std::vector<CodingPlan> codings;
    for (int position = 0; position < std::ssize(set.members); ++position) {
      const int part = set.members[position];
      if (is_mine(part)) streams.inputs.emplace(StreamId{part}, folder_.data(records_[part].part));
      if (parity_states_[part].set_sum == set_sum) continue;
      for (int slot = 0; slot < set.failures; ++slot) {
        CodingPlan& coding = codings.emplace_back(stripes.parity(position, slot));
        coding.output.process = arrangement_.process_of[part];
        for (Operand& in : coding.inputs) in.process = arrangement_.process_of[in.stream.part];
        if (!is_mine(part)) continue;
        const Extent spare{folder_.spare_path(part, slot), coding.output.length};
        keep_first(outcome, size_spare(spare));
        streams.outputs.emplace(coding.output.stream, BlockStream({spare}, {}));
      }
    }
    keep_first(outcome, run_coding_plans(transport_, codings, streams));
    TRY(outcome);

    for (const auto& [id, stream] : streams.outputs) {
      Record& record = records_[id.part];
      record.set = set;
      record.parity_sums.resize(set.failures);
      record.parity_sums[id.slot] = stream.sums();
      fresh_.push_back(id);
    }
    // A whole encoding has read every block, and that gave the checksums for free.
    if (codings.size() < set.members.size() * set.failures) return {};
    for (const auto& [id, stream] : streams.inputs) {
      TRY(folder_.check_untouched(records_[id.part].part));
      records_[id.part].part.sums = stream.sums();
    }
    return {};
  }

  Result<> swap_copies() {
    std::vector<Addressed> messages;
    std::vector<int> senders;
    std::vector<int> receivers;
    for (const Set& set : sets_) {
      for (std::size_t position = 0; position < set.members.size(); ++position) {
        for (int step = 1; step <= set.failures; ++step) {
          const int from = set.members[position];
          const int to = set.members[(position + step) % set.members.size()];
          if (is_mine(from)) {
            messages.push_back({arrangement_.process_of[to], pack(records_[from].part)});
          }
          if (!is_mine(to)) continue;
          senders.push_back(arrangement_.process_of[from]);
          receivers.push_back(to);
          records_[to].copies.clear();
        }
      }
    }
    const Strings copies = TRY(exchange_addressed(transport_, std::move(messages), senders));
    for (std::size_t i = 0; i < copies.size(); ++i) {
      records_[receivers[i]].copies.push_back(TRY(unpack<Part>(copies[i])));
    }
    return {};
  }

  // An older checkpoint is about to be given up for this one, so it has to be on the disk.
  Result<> commit() {
    for (const StreamId id : fresh_) {
      const Path spare = folder_.spare_path(id.part, id.slot);
      TRY(sync_file(spare));
      TRY(move_file(spare, folder_.parity_path(id.part, id.slot)));
    }
    for (const auto& [index, record] : records_) {
      for (const Extent& extent : folder_.extents(record.part)) TRY(sync_file(extent.path));
      TRY(folder_.write_record(record, Survives::power_loss));
    }
    return {};
  }

  Transport& transport_;
  const Arrangement& arrangement_;
  const DatasetFolder& folder_;
  std::map<int, Record> records_;
  std::vector<ParityState> parity_states_;
  std::vector<Set> sets_;  // Those with a member here.
  std::vector<StreamId> fresh_;
};

}  // namespace

Result<> protect(Transport& transport, const Arrangement& arrangement, const DatasetFolder& folder,
                 const Dataset& dataset, std::vector<Record> records) {
  return Protection(transport, arrangement, folder).run(dataset, std::move(records));
}

}  // namespace davit::ckpt
