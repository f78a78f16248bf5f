// Whether a dataset fits in a cache. A tmpfs counts against its writer's memory limit, and a job
// that passes that is killed.
#pragma once

#include "ckpt/engine/rank_layout.h"

namespace davit::ckpt {

// Room that several ranks may draw on.
struct Allowance {
  std::string name;  // The same for all of them.
  std::uint64_t free = 0;
  std::uint64_t wanted = 0;
  std::uint64_t least = 0;  // What they are taken to want together, if that is more.

  static auto fields(auto& self) { return std::tie(self.name, self.free, self.wanted, self.least); }
};

// One for each cgroup, of version 1 or 2, that limits this process. `root` has /proc and /sys.
std::vector<Allowance> memory_limits(const Path& root);

// Here each process is one rank, and all is collective. Each fails with `unavailable`, and the
// cause, if there is no room.
class CacheBudget {
 public:
  CacheBudget(Transport& transport, const RankLayout& layout, Path root)
      : transport_(transport), layout_(layout), root_(std::move(root)) {}

  // For the files and their parity, judged by the last dataset of its kind.
  Result<> admit_next(const Dataset& dataset, int level);
  // For the parity of files that are in the cache. `bytes` is this rank's share.
  Result<> admit_parity(int level, std::uint64_t bytes);
  Result<> admit_fetch(int level, std::uint64_t bytes);
  // Not collective.
  void note_size(const Dataset& dataset, std::uint64_t bytes);

 private:
  enum class Size { known, guessed };
  Result<std::uint64_t> parity_for(int level, std::uint64_t bytes);
  Result<> admit(int level, std::uint64_t bytes, Size size);

  Transport& transport_;
  const RankLayout& layout_;
  Path root_;
  std::map<bool, std::uint64_t> last_size_;  // By whether it was a checkpoint.
};

}  // namespace davit::ckpt
