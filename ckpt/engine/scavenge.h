// Saves what a job has left in its caches. Each node does so by itself, since any other may be
// dead: it deposits its parts in the prefix, and whoever finds enough of them there commits the
// dataset. Every step may be repeated, and may run twice at once.
#pragma once

#include "ckpt/store/prefix.h"
#include "common/clock.h"
#include "common/text.h"

namespace davit::ckpt {

struct Scavenged {
  Dataset dataset;
  int parts = 0;       // That this node gave.
  bool whole = false;  // Or else it waits for other nodes' parts.
  Strings damage;
};

// Saves all output, and checkpoints from the newest down until one is whole. It waits for the
// caches' locks until `deadline`. With `clean`, a cache is removed once all has been saved.
Result<std::vector<Scavenged>> scavenge_caches(const std::vector<Path>& caches, bool clean,
                                               Instant deadline);

// Copies what one cache has of a dataset to the prefix, for `settle` to commit.
Result<> deposit_parts(const DatasetFolder& cached, const DatasetFolder& in_prefix);

// Completes what deposits allow, and what a killed flush left half published. Returns what went
// wrong.
Strings settle(const Prefix& prefix);

}  // namespace davit::ckpt
