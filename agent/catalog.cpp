#include "agent/catalog.h"

namespace davit::agent {
namespace {

// Slurm counts by board, so all of a board's cards must run the image. While none is in service,
// all of them count: jobs should then wait for a card, not lose the feature.
bool board_runs(std::span<const fpga::Card> cards, const std::string& board,
                const fpga::Platform& platform) {
  const auto of_board = [&](const fpga::Card& card) { return card.shell.board() == board; };
  const bool any_in_service = std::ranges::any_of(
      cards, [&](const fpga::Card& card) { return of_board(card) && card.in_service(); });
  return std::ranges::all_of(cards, [&](const fpga::Card& card) {
    return !of_board(card) || (any_in_service && !card.in_service()) || card.shell.runs(platform);
  });
}

}  // namespace

void Catalog::replace(const std::vector<CatalogEntry>& entries) {
  if (entries == entries_.get()) return;
  log::if_failed(save_catalog(file_, entries));
  entries_.set(entries);
}

batch::Offer offer_of(std::span<const fpga::Card> cards, std::span<const CatalogEntry> catalog,
                      WallTime time) {
  batch::Offer offer;
  for (const fpga::Card& card : cards) {
    const std::string board = card.shell.board();
    // Slurm subtracts the cards that jobs hold. Leaving out a broken one that a job still holds
    // would cost a healthy one too.
    if (card.in_service() || card.in_use()) ++offer.cards[board];
    const bool busy = card.in_use() && time >= card.last_used + kPreferenceGrace;
    for (const CatalogEntry& entry : catalog) {
      if (board_runs(cards, board, entry.platform)) {
        offer.features.insert(batch::can_run_feature(entry.firmware));
      }
      if (card.in_service() && !busy && card.image && card.image->digest == entry.digest) {
        offer.features.insert(batch::loaded_feature(entry.firmware));
      }
    }
  }
  return offer;
}

}  // namespace davit::agent
