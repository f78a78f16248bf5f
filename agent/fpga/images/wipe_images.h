#pragma once

#include "agent/fpga/images/catalog.h"
#include "agent/fpga/images/image_cache.h"
#include "agent/settings.h"
#include "agent/state/node_store.h"
#include "common/mutex.h"
#include "fpga/wipe_plan.h"

namespace davit::agent {

// Knows which banks the shells' test images and the catalog's reach, and so how to wipe a card.
// Thread-safe.
class WipeImages {
 public:
  WipeImages(NodeStore& store, ImageCache& cache, const Catalog& catalog,
             const Shared<Settings>& settings, const Clock& clock)
      : store_(store), cache_(cache), catalog_(catalog), settings_(settings), clock_(clock) {}

  struct Wipe {
    fpga::WipePlan plan;
    fpga::WipeOutlook outlook;
    bool last_fell_short = false;  // Of what is known now.
  };
  // For a wipe that ends with `last` on the card. Empty if the card's driver needs no images.
  Wipe plan(const fpga::Card& card, const fpga::Image* last = nullptr);

  // Brings the card's outlook up to date, and ends all trust in it if its last wipe fell short of
  // what is known now.
  void review(const fpga::Card& card);
  // After a failure, the image is not worth fetching for a while.
  Result<> fetch(const std::string& digest);

 private:
  struct Known {
    std::vector<fpga::WipeImage> images;
    std::string unfetched;
  };
  struct Installed {
    std::filesystem::file_time_type written;
    std::optional<fpga::WipeImage> image;
  };
  void add_installed(const fpga::Shell& shell, const CardSettings& settings, Known& known);
  void add_from_catalog(const fpga::Shell& shell, Known& known);

  NodeStore& store_;
  ImageCache& cache_;
  const Catalog& catalog_;
  const Shared<Settings>& settings_;
  const Clock& clock_;

  Mutex mutex_;
  std::map<Path, Installed> installed_ DAVIT_GUARDED_BY(mutex_);
  std::map<std::string, fpga::MemoryTopology> topologies_
      DAVIT_GUARDED_BY(mutex_);  // By digest. Eviction does not end one.
  std::map<std::string, Instant> next_fetch_ DAVIT_GUARDED_BY(mutex_);
};

}  // namespace davit::agent
