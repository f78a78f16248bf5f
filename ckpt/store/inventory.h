// What there is of a prefix's datasets, as seen from one node and outside any run.
#pragma once

#include "ckpt/store/prefix.h"

namespace davit::ckpt {

struct Places {
  Prefix prefix;
  std::vector<Path> caches;
  std::string job;  // If these are the checkpoints of a job's `davit ckpt run`.
};

// From this process's environment and the configuration files. `prefix` overrides them unless it is
// empty, and `job` may be "*". The first is for plain runs, and each task of an array has another,
// as has each job of this user's that has used `davit ckpt run`.
Result<std::vector<Places>> find_places(const std::string& prefix, const std::string& job);

struct Found {
  Dataset dataset;  // Only its key, if nothing is readable.
  DatasetFolder folder;
  bool cached = false;
  std::string state;
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;
  std::string task;
  std::string job;
};

// Newest first.
std::vector<Found> take_inventory(const Places& places);
// Reads all of it, and changes nothing.
Strings find_damage(const Prefix& prefix, const Found& found);

}  // namespace davit::ckpt
