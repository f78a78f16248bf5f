#include "ckpt/redundancy/restore_plan.h"

#include "ckpt/redundancy/erasure.h"

namespace davit::ckpt {
namespace {

using Holdings = std::vector<const FoundPart*>;

class Planner {
 public:
  Planner(const Placement& placement, const std::vector<FoundPart>& holdings)
      : placement_(placement) {
    for (const FoundPart& holding : holdings) {
      of_part_[holding.part].push_back(&holding);
      describing_[holding.part].push_back(&holding);
      for (const int part : holding.copies) describing_[part].push_back(&holding);
    }
  }

  Result<RestorePlan> plan() {
    std::vector<int> lost;
    for (int rank = 0; rank < std::ssize(placement_.process_of); ++rank) {
      if (!is_in_place(rank) && !move(rank) && !rebuild(rank)) lost.push_back(rank);
    }
    if (lost.empty()) return std::move(plan_);
    constexpr std::size_t kMostNamed = 8;
    const std::size_t count = lost.size();
    lost.resize(std::min(count, kMostNamed));
    return fail(ErrorKind::invalid, "the files of {} ({}{}) are lost or damaged beyond repair",
                counted(count, "rank"), fmt::join(lost, ", "), count > kMostNamed ? ", ..." : "");
  }

 private:
  bool is_in_place(int rank) {
    const int keeper = placement_.keeper_of[placement_.process_of[rank]];
    return std::ranges::any_of(of_part_[rank], [&](const FoundPart* holding) {
      return holding->data_good && placement_.keeper_of[holding->process] == keeper;
    });
  }

  // Parity is of use only for the very set that it was made for. A kill in the middle of a
  // protection can leave records that name different ones.
  const FoundPart* source(StreamId stream, const Set& set) {
    for (const FoundPart* holding : of_part_[stream.part]) {
      if (stream.slot == StreamId::kData ? holding->data_good
                                         : holding->parity_good && holding->set == set) {
        return holding;
      }
    }
    return nullptr;
  }

  void add(std::size_t batch, CodingPlan coding) {
    coding.output.process = placement_.process_of[coding.output.stream.part];
    plan_.batches.resize(std::max(plan_.batches.size(), batch + 1));
    plan_.batches[batch].push_back(std::move(coding));
  }

  bool move(int rank) {
    const FoundPart* from = source({rank}, {});
    if (from == nullptr) return false;
    const Operand whole{.stream = {rank}, .length = from->size, .process = from->process};
    add(0, {whole, {whole}});
    plan_.deliveries.push_back({rank, from->process});
    return true;
  }

  bool rebuild(int rank) {
    return std::ranges::any_of(describing_[rank], [&](const FoundPart* witness) {
      return contains(witness->set.members, rank) && rebuild_with(rank, *witness);
    });
  }

  bool rebuild_with(int rank, const FoundPart& witness) {
    const Stripes stripes(witness.set);
    const auto available = [&](StreamId stream) { return source(stream, witness.set) != nullptr; };
    std::vector<CodingPlan> codings;
    for (int chunk = 0; chunk < stripes.chunks(); ++chunk) {
      auto coding = stripes.rebuild(stripes.position_of(rank), chunk, available);
      if (!coding) return false;
      for (Operand& in : coding->inputs) in.process = source(in.stream, witness.set)->process;
      codings.push_back(std::move(*coding));
    }
    for (std::size_t chunk = 0; chunk < codings.size(); ++chunk) {
      add(chunk, std::move(codings[chunk]));
    }
    plan_.deliveries.push_back({rank, witness.process, true});
    return true;
  }

  const Placement& placement_;
  std::map<int, Holdings> of_part_;
  std::map<int, Holdings> describing_;
  RestorePlan plan_;
};

}  // namespace

Result<RestorePlan> plan_restore(const Placement& placement,
                                 const std::vector<FoundPart>& holdings) {
  return Planner(placement, holdings).plan();
}

}  // namespace davit::ckpt
