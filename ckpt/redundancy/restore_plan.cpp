#include "ckpt/redundancy/restore_plan.h"

#include "ckpt/redundancy/erasure.h"

namespace davit::ckpt {
namespace {

using Holdings = std::vector<const Holding*>;

class Planner {
 public:
  Planner(const Seating& seating, const std::vector<Holding>& holdings) : seating_(seating) {
    for (const Holding& holding : holdings) {
      of_part_[holding.part].push_back(&holding);
      describing_[holding.part].push_back(&holding);
      for (const int part : holding.copies) describing_[part].push_back(&holding);
    }
  }

  Result<RestorePlan> plan() {
    std::vector<int> lost;
    for (int rank = 0; rank < std::ssize(seating_.process_of); ++rank) {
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
    const int keeper = seating_.keeper_of[seating_.process_of[rank]];
    return std::ranges::any_of(of_part_[rank], [&](const Holding* holding) {
      return holding->data_good && seating_.keeper_of[holding->process] == keeper;
    });
  }

  // Parity is of use only for the very set that it was made for. A kill in the middle of a
  // protection can leave records that name different ones.
  const Holding* source(PieceId piece, const Set& set) {
    for (const Holding* holding : of_part_[piece.part]) {
      if (piece.slot == PieceId::kData ? holding->data_good
                                       : holding->parity_good && holding->set == set) {
        return holding;
      }
    }
    return nullptr;
  }

  void add(std::size_t batch, Recipe recipe) {
    recipe.output.process = seating_.process_of[recipe.output.piece.part];
    plan_.batches.resize(std::max(plan_.batches.size(), batch + 1));
    plan_.batches[batch].push_back(std::move(recipe));
  }

  bool move(int rank) {
    const Holding* from = source({rank}, {});
    if (from == nullptr) return false;
    const Operand whole{.piece = {rank}, .length = from->size, .process = from->process};
    add(0, {whole, {whole}});
    plan_.deliveries.push_back({rank, from->process});
    return true;
  }

  bool rebuild(int rank) {
    return std::ranges::any_of(describing_[rank], [&](const Holding* witness) {
      return contains(witness->set.members, rank) && rebuild_with(rank, *witness);
    });
  }

  bool rebuild_with(int rank, const Holding& witness) {
    const Stripes stripes(witness.set);
    const auto available = [&](PieceId piece) { return source(piece, witness.set) != nullptr; };
    std::vector<Recipe> recipes;
    for (int chunk = 0; chunk < stripes.chunks(); ++chunk) {
      auto recipe = stripes.rebuild(stripes.position_of(rank), chunk, available);
      if (!recipe) return false;
      for (Operand& in : recipe->inputs) in.process = source(in.piece, witness.set)->process;
      recipes.push_back(std::move(*recipe));
    }
    for (std::size_t chunk = 0; chunk < recipes.size(); ++chunk) {
      add(chunk, std::move(recipes[chunk]));
    }
    plan_.deliveries.push_back({rank, witness.process, true});
    return true;
  }

  const Seating& seating_;
  std::map<int, Holdings> of_part_;
  std::map<int, Holdings> describing_;
  RestorePlan plan_;
};

}  // namespace

Result<RestorePlan> plan_restore(const Seating& seating, const std::vector<Holding>& holdings) {
  return Planner(seating, holdings).plan();
}

}  // namespace davit::ckpt
