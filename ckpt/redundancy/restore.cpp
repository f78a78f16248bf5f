#include "ckpt/redundancy/restore.h"

namespace davit::ckpt {
namespace {

class Restoration {
 public:
  Restoration(Transport& transport, const Placement& placement, const DatasetFolder& folder)
      : transport_(transport), placement_(placement), folder_(folder), self_(transport.self()) {}

  Result<Restored> run(const Dataset& dataset, CheckLevel check_level) {
    Restored restored{.inspected = TRY(parts_to_inspect())};
    std::vector<FoundPart> mine;
    for (const int part : restored.inspected) {
      if (auto record = folder_.read_record(part)) {
        mine.push_back(inspect(std::move(*record), check_level));
      }
    }
    const RestorePlan plan = TRY(plan_restore(placement_, TRY(gather_lists(transport_, mine))));
    const std::vector<Part> wanted = TRY(describe(plan));
    TRY(deliver(plan, wanted));

    Result<> outcome;
    for (const Part& part : wanted) {
      // A record that is here already may hold parity that others still depend on.
      if (records_.contains(part.index) && records_[part.index].part.sealed()) continue;
      records_[part.index] = {dataset, part};
      keep_first(outcome, folder_.write_record(records_[part.index], Survives::kill));
    }
    TRY(agree(transport_, outcome));
    for (const FoundPart& holding : mine) {
      if (!holding.parity_good) records_[holding.part].set = {};
    }
    for (auto& [part, record] : records_) {
      if (part < dataset.ranks && placement_.process_of[part] == self_) {
        restored.records.push_back(std::move(record));
      }
    }
    restored.rebuilt = static_cast<int>(
        std::ranges::count(plan.deliveries, true, &RestorePlan::Delivery::rebuilt));
    return restored;
  }

 private:
  // A part falls to its own process if that sees it, and otherwise to any that does.
  Result<std::vector<int>> parts_to_inspect() {
    const int keeper = placement_.keeper_of[self_];
    std::vector<int> neighbours;
    for (int process = 0; process < transport_.size(); ++process) {
      if (placement_.keeper_of[process] == keeper) neighbours.push_back(process);
    }
    const auto listings =
        TRY(gather(transport_, keeper == self_ ? folder_.parts() : std::vector<int>()));
    std::vector<int> parts;
    for (const int part : listings[keeper]) {
      const bool at_home = part < std::ssize(placement_.process_of) &&
                           placement_.keeper_of[placement_.process_of[part]] == keeper;
      const int inspector =
          at_home ? placement_.process_of[part] : neighbours[part % neighbours.size()];
      if (inspector == self_) parts.push_back(part);
    }
    return parts;
  }

  FoundPart inspect(Record record, CheckLevel check_level) {
    FoundPart holding{
        .part = record.part.index, .process = self_, .size = record.part.size(), .set = record.set};
    if (check_level == CheckLevel::every_block || !record.part.sealed()) {
      holding.data_good = folder_.verify_data(record.part).has_value();
      holding.parity_good = folder_.verify_parity(record).has_value();
    } else {
      holding.data_good = folder_.check_untouched(record.part).has_value();
      holding.parity_good = true;
      for (int slot = 0; slot < record.set.failures; ++slot) {
        holding.parity_good &= check_sizes({folder_.parity_extent(record, slot)}).has_value();
      }
    }
    for (const Part& copy : record.copies) holding.copies.push_back(copy.index);
    records_[holding.part] = std::move(record);
    return holding;
  }

  const Part* description_of(int rank) const {
    const auto own = records_.find(rank);
    if (own != records_.end() && own->second.part.sealed()) return &own->second.part;
    for (const auto& [part, record] : records_) {
      const auto copy = std::ranges::find(record.copies, rank, &Part::index);
      if (copy != record.copies.end()) return &*copy;
    }
    return &own->second.part;
  }

  // The parts that are to be delivered to this process.
  Result<std::vector<Part>> describe(const RestorePlan& plan) {
    std::vector<Addressed> messages;
    std::vector<int> senders;
    for (const auto& delivery : plan.deliveries) {
      const int receiver = placement_.process_of[delivery.rank];
      if (delivery.described_by == self_) {
        messages.push_back({receiver, pack(*description_of(delivery.rank))});
      }
      if (receiver == self_) senders.push_back(delivery.described_by);
    }
    std::vector<Part> parts;
    for (const auto& bytes : TRY(exchange_addressed(transport_, std::move(messages), senders))) {
      parts.push_back(TRY(unpack<Part>(bytes)));
    }
    return parts;
  }

  Result<> deliver(const RestorePlan& plan, const std::vector<Part>& wanted) {
    std::vector<IncomingFiles> incomings;
    std::map<StreamId, BlockStream> outputs;
    const auto prepare = [&]() -> Result<> {
      for (const Part& part : wanted) {
        TRY(check_names(part));
        incomings.push_back(TRY(folder_.expect(part.files)));
        outputs.emplace(StreamId{part.index}, incomings.back().stream(part.sums));
      }
      return {};
    };
    TRY(agree(transport_, prepare()));

    Result<> outcome;
    {
      Streams streams{.outputs = std::move(outputs)};
      for (const auto& [part, record] : records_) {
        streams.inputs.emplace(StreamId{part}, folder_.data(record.part));
        for (int slot = 0; slot < record.set.failures; ++slot) {
          streams.inputs.emplace(StreamId{part, slot}, folder_.parity(record, slot));
        }
      }
      for (const auto& batch : plan.batches) {
        keep_first(outcome, run_coding_plans(transport_, batch, streams));
      }
    }
    TRY(agree(transport_, outcome));
    for (IncomingFiles& incoming : incomings) keep_first(outcome, incoming.commit());
    return agree(transport_, outcome);
  }

  Transport& transport_;
  const Placement& placement_;
  const DatasetFolder& folder_;
  int self_;
  std::map<int, Record> records_;
};

}  // namespace

Result<Restored> restore(Transport& transport, const Placement& placement,
                         const DatasetFolder& folder, const Dataset& dataset,
                         CheckLevel check_level) {
  return Restoration(transport, placement, folder).run(dataset, check_level);
}

}  // namespace davit::ckpt
