#pragma once

#include "agent/fpga/images/catalog.h"
#include "agent/fpga/images/image_cache.h"
#include "agent/fpga/images/wipe_images.h"
#include "agent/settings.h"
#include "agent/state/node_store.h"

namespace davit::agent {

// What the code that works on cards is given. All of it is thread-safe.
struct CardContext {
  NodeStore& store;
  fpga::Driver& driver;
  ImageCache& cache;
  const Catalog& catalog;
  WipeImages& wipe_images;
  const Shared<Settings>& settings;
  const Clock& clock;
};

}  // namespace davit::agent
