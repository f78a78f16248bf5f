#pragma once

#include "agent/fpga/images/catalog.h"
#include "agent/fpga/images/image_cache.h"
#include "agent/state/node_store.h"
#include "common/mutex.h"

namespace davit::agent {

// Who may read the cached images, and where a job finds its own. A limited firmware or a user's own
// image can be read only by root and by those who have a card leased with it. Thread-safe.
class ImageAccess {
 public:
  // `packages` gets a folder of links for each firmware that has other files.
  ImageAccess(const NodeStore& store, const ImageCache& cache, const Catalog& catalog,
              Path packages)
      : store_(store), cache_(cache), catalog_(catalog), packages_(std::move(packages)) {}

  // Brings the files' permissions, and those folders, in line with the leases.
  Result<> share();
  // What a job is told about its granted cards.
  void describe(std::span<const fpga::Card> cards, JobFile& job) const;

 private:
  Path folder_for(const Contents& contents) const;
  Result<> link_files(const Contents& contents) const;

  const NodeStore& store_;
  const ImageCache& cache_;
  const Catalog& catalog_;
  const Path packages_;
  Mutex mutex_;
};

}  // namespace davit::agent
