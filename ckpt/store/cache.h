// A job's folder in a store: BASE/davit-ckpt.UID/JOB.HASH, where HASH stands for the prefix.
#pragma once

#include "ckpt/store/model.h"
#include "common/clock.h"

namespace davit::ckpt {

// Tells a scavenger where a cache's datasets belong.
struct Origin {
  static constexpr std::string_view kTag = "DVTCKORG";
  std::string prefix;
  static auto fields(auto& self) { return std::tie(self.prefix); }
};

// `job` may be "*", to make a pattern.
Path cache_path(const Path& base, const std::string& job, const Path& prefix);

// The tmpfs with huge pages that is mounted for the agent, if this process can write there.
std::optional<Path> agents_store(const Path& run_dir);

// Stores are open to all users, so this refuses a user's folder that another has made.
Result<> make_cache(const Path& cache);
Result<> check_cache_owner(const Path& cache);

// A run and its worker share the cache's lock. The start of a run and a scavenger need it alone.
// Where the file system has no locks, all get it at once.
enum class CacheLock { shared, alone };
Result<Fd> lock_cache(const Path& cache, CacheLock hold, Instant deadline);
void share_cache_lock(const Fd& lock);

// Notes which records the prefix has, so that the cache does not bring them back once the user has
// deleted them. A prefix that is only not mounted is not taken for deleted.
void anchor_cache(const Path& cache, const Path& prefix, std::uint64_t identity);
// `identity` is the prefix's now.
bool prefix_was_deleted(const Path& cache, const Path& prefix, std::uint64_t identity);
// Output that has never reached the prefix stays.
void remove_checkpoints(const Path& cache);

// The parity files that are kept for reuse.
std::uint64_t spare_bytes(const Path& cache);
void remove_spares(const Path& cache);

}  // namespace davit::ckpt
