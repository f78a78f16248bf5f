#pragma once

#include "agent/fpga/images/catalog.h"
#include "agent/fpga/images/image_cache.h"
#include "agent/fpga/images/image_supply.h"
#include "agent/job/prolog.h"
#include "agent/settings.h"
#include "agent/state/node_store.h"

namespace davit::agent {

// Decides which image a lease gets, and fetches all that belongs to it.
// An `unavailable` or `timeout` error means that another node, or a later try, may do
// better. Thread-safe.
class ImageResolver {
 public:
  ImageResolver(const NodeStore& store, ImageCache& cache, const Catalog& catalog,
                ImageSupply& supply, const Shared<Settings>& settings, const Clock& clock);

  // Does for a request that names no board what davit.lua does at submission.
  Result<batch::Request> complete(const StartingJob& starting) const;
  // Fills in the image, contents and modules, by the cheapest way.
  Result<> resolve(const StartingJob& starting, fpga::Lease& lease, Instant deadline,
                   ImageCache::Pins& pins);
  // The card's lease as it would be with one more module. Fails with `conflict` if that takes
  // another shell, and with `not_found` if nothing would do.
  Result<fpga::Lease> resolve_module(const fpga::Card& card, const std::string& module,
                                     Instant deadline, ImageCache::Pins& pins);

  // What a card's failure to get ready for the lease means for its job.
  Failure load_failure(const batch::Request& request, const fpga::Lease& lease,
                       const std::string& cause);

 private:
  bool may_use(const Limits& limits, uid_t user, const std::string& account) const;
  Result<> take_own_image(const StartingJob& starting, fpga::Lease& lease, Instant deadline,
                          ImageCache::Pins& pins);
  Result<> take_pinned(const StartingJob& starting, fpga::Lease& lease, Instant deadline,
                       ImageCache::Pins& pins);
  Result<> take_cheapest(const StartingJob& starting, fpga::Lease& lease, Instant deadline,
                         ImageCache::Pins& pins);
  Result<> take(const CatalogEntry& entry, fpga::Lease& lease, Instant deadline,
                ImageCache::Pins& pins);
  Result<> fetch_patiently(const FirmwareId& firmware, const std::string& digest, Instant deadline,
                           ImageCache::Pins& pins);
  std::optional<CatalogEntry> entry_of(const fpga::Lease& lease) const;
  bool can_fall_back(const batch::Request& request, const CatalogEntry& entry) const;
  Failure misplaced(const StartingJob& starting) const;

  const NodeStore& store_;
  ImageCache& cache_;
  const Catalog& catalog_;
  ImageSupply& supply_;
  const Shared<Settings>& settings_;
  const Clock& clock_;
};

}  // namespace davit::agent
