#pragma once

#include <span>

#include "agent/state/node_state.h"
#include "batch/offer.h"
#include "common/periodic_thread.h"

namespace davit::agent {

// The manager's catalog as last heard. It is kept on disk, so that the node can tell Slurm what
// it runs while the manager is down. Any thread may read it; one may replace it.
class Catalog {
 public:
  Catalog(Path file, CatalogListing listing)
      : file_(std::move(file)), listing_(std::move(listing)) {}

  std::vector<CatalogEntry> entries() const { return listing_.get().images; }
  Zone zone() const { return listing_.get().zone; }
  // Of the images and files that anybody may read.
  std::set<std::string> public_digests() const;
  // `offer_of`, and what follows from the zone and from the files that are withheld.
  batch::Offer offer(std::span<const fpga::Card> cards, WallTime time = wall_now()) const;
  void replace(const CatalogListing& listing);

  // The files that this node cannot have, by digest, each with the cause if that is this node's
  // own. Jobs that need one wait, or go elsewhere. Returns whether it is news.
  using Withheld = std::map<std::string, std::string>;
  bool withhold(const Withheld& files);
  // One of those causes, if there is any.
  std::string problem() const;

 private:
  const Path file_;
  Shared<CatalogListing> listing_;
  Shared<Withheld> withheld_;
};

// A job that prefers busy nodes starts elsewhere only through backfill, and holds up its partition
// until then. So a leased card soon stops advertising its firmware: not at once, or a short job
// would send its successor to a card that needs a load.
inline constexpr Duration kPreferenceGrace = 2s;

// What Slurm should know of these cards.
batch::Offer offer_of(std::span<const fpga::Card> cards, std::span<const CatalogEntry> catalog,
                      WallTime time = wall_now());

}  // namespace davit::agent
