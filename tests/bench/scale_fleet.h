#pragma once

#include <atomic>
#include <span>

#include "common/os/files.h"
#include "common/text.h"

namespace davit::test {

// Simulated agents of four cards, in child processes that end with this object. Each is the real
// agent's store, link and publisher with the default timers, its own credential and its own
// connection. What it lacks is cards and jobs. Make it while this process has no other thread.
class Fleet {
 public:
  // `box` is a sandbox with credentials for the nodes. They take the catalog and settings of its
  // n1.
  Fleet(const Path& box, const Strings& nodes);
  Fleet(const Fleet&) = delete;
  ~Fleet();

  // Of the last directive that each agent has carried through to Slurm. Zero before the first.
  std::vector<std::uint64_t> revisions() const { return {revisions_.begin(), revisions_.end()}; }

 private:
  std::span<std::atomic<std::uint64_t>> revisions_;  // Shared with the children.
  std::vector<pid_t> children_;
};

}  // namespace davit::test
