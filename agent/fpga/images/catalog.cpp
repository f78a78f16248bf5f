#include "agent/fpga/images/catalog.h"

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

std::set<std::string> Catalog::public_digests() const {
  std::set<std::string> digests;
  for (const CatalogEntry& entry : entries()) {
    if (!entry.limits.open()) continue;
    digests.insert(entry.digest);
    for (const auto& [name, digest] : entry.contents.files) digests.insert(digest);
  }
  return digests;
}

batch::Offer Catalog::offer(std::span<const fpga::Card> cards, WallTime time) const {
  const auto [images, zone] = listing_.get();
  batch::Offer offer = offer_of(cards, images, time);
  if (!zone.name.empty()) offer.features.insert(batch::zone_feature(zone.name));
  for (const fpga::Card& card : cards) {
    const std::string board = card.shell.board();
    if (zone.own_images && board_runs(cards, board, {card.shell.name})) {
      offer.features.insert(batch::shell_feature(card.shell.name));
    }
    for (const fpga::Shell& shell : zone.shells) {
      if (shell.board() != board) continue;
      if (zone.own_images) offer.possible.insert(batch::shell_feature(shell.name));
      for (const CatalogEntry& entry : images) {
        if (shell.runs(entry.platform))
          offer.possible.insert(batch::can_run_feature(entry.firmware));
      }
    }
  }
  const Withheld withheld = withheld_.get();
  for (const CatalogEntry& entry : withheld.empty() ? std::span<const CatalogEntry>() : images) {
    const auto is_withheld = [&](const std::string& digest) { return withheld.contains(digest); };
    const auto runs = [&](const fpga::Card& card) { return card.shell.runs(entry.platform); };
    if (std::ranges::none_of(cards, runs) ||
        (!is_withheld(entry.digest) &&
         std::ranges::none_of(entry.contents.digests(), is_withheld))) {
      continue;
    }
    offer.features.erase(batch::loaded_feature(entry.firmware));
    offer.possible.insert(offer.features.extract(batch::can_run_feature(entry.firmware)));
  }
  for (const std::string& feature : offer.features) offer.possible.erase(feature);
  return offer;
}

bool Catalog::withhold(const Withheld& files) {
  if (files == withheld_.get()) return false;
  withheld_.set(files);
  return true;
}

std::string Catalog::problem() const {
  for (const auto& [digest, cause] : withheld_.get()) {
    if (!cause.empty()) return "it does not offer a firmware: " + cause;
  }
  return "";
}

void Catalog::replace(const CatalogListing& listing) {
  if (listing == listing_.get()) return;
  log::if_failed(save_catalog(file_, listing));
  listing_.set(listing);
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
