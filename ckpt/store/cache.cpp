#include "ckpt/store/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "ckpt/store/dataset_folder.h"

namespace davit::ckpt {
namespace {

struct Anchor {
  static constexpr std::string_view kTag = "DVTCKANC";
  std::uint64_t identity = 0;
  std::uint64_t device = 0;
  static auto fields(auto& self) { return std::tie(self.identity, self.device); }
};

std::vector<Path> spares_in(const Path& cache) {
  std::vector<Path> entries = list_folder(cache);
  std::erase_if(entries,
                [](const Path& entry) { return !entry.filename().native().starts_with("spare."); });
  return entries;
}

// Of the nearest folder that exists.
std::uint64_t device_of(const Path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) == 0) return status.st_dev;
  return errno == ENOENT && path.has_relative_path() ? device_of(path.parent_path()) : 0;
}

}  // namespace

Path cache_path(const Path& base, const std::string& job, const Path& prefix) {
  return base / fmt::format("davit-ckpt.{}", ::geteuid()) /
         fmt::format("{}.{:016x}", job, checksum(prefix.native()));
}

std::optional<Path> agents_store(const Path& run_dir) {
  const Path base = run_dir / "cache";
  struct stat status{};
  // Only the mount has the sticky bit, and not the folder under it.
  const bool mounted = ::stat(base.c_str(), &status) == 0 && (status.st_mode & S_ISVTX) != 0;
  return mounted && ::access(base.c_str(), W_OK) == 0 ? std::optional(base) : std::nullopt;
}

Result<> check_cache_owner(const Path& cache) {
  const Path folder = cache.parent_path();
  struct stat status{};
  if (::lstat(folder.c_str(), &status) != 0) return fail_errno("cannot use {}", folder.native());
  if (!S_ISDIR(status.st_mode) || status.st_uid != ::geteuid()) {
    return fail(ErrorKind::denied, "{} is not your own folder; choose another SCR_CACHE_BASE",
                folder.native());
  }
  return {};
}

Result<> make_cache(const Path& cache) {
  const Path folder = cache.parent_path();
  TRY(make_user_folder(folder.parent_path()));
  if (::mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) {
    return fail_errno("cannot create {}", folder.native());
  }
  TRY(check_cache_owner(cache));
  return make_user_folder(cache);
}

Result<Fd> lock_cache(const Path& cache, CacheLock hold, Instant deadline) {
  Fd fd = TRY(open_file(cache, O_RDONLY | O_DIRECTORY));
  while (::flock(fd.get(), (hold == CacheLock::alone ? LOCK_EX : LOCK_SH) | LOCK_NB) != 0 &&
         errno == EWOULDBLOCK) {
    if (now() >= deadline) {
      return fail(ErrorKind::timeout, "another run with this job id and prefix is using {}",
                  cache.native());
    }
    std::this_thread::sleep_for(20ms);
  }
  return fd;
}

void share_cache_lock(const Fd& lock) { ::flock(lock.get(), LOCK_SH | LOCK_NB); }

void anchor_cache(const Path& cache, const Path& prefix, std::uint64_t identity) {
  if (identity == 0 ||
      load<Anchor>(cache / "prefix.anchor").value_or(Anchor()).identity == identity)
    return;
  remove_file(cache / "prefix.anchor");
  std::ignore = save(cache / "prefix.anchor", Anchor{identity, device_of(prefix)}, Survives::kill);
}

bool prefix_was_deleted(const Path& cache, const Path& prefix, std::uint64_t identity) {
  const auto anchor = load<Anchor>(cache / "prefix.anchor");
  return anchor && anchor->identity != identity && anchor->device == device_of(prefix);
}

void remove_checkpoints(const Path& cache) {
  for (const DatasetKey key : DatasetFolder::keys_in(cache)) {
    const DatasetFolder folder(cache, key);
    const auto record = folder.any_record();
    if (!record || !record->dataset.output || folder.was_flushed()) remove_tree(folder.path());
  }
}

std::uint64_t spare_bytes(const Path& cache) {
  std::uint64_t bytes = 0;
  for (const Path& spare : spares_in(cache))
    bytes += describe_file(spare, "").value_or(File()).size;
  return bytes;
}

void remove_spares(const Path& cache) { std::ranges::for_each(spares_in(cache), remove_file); }

}  // namespace davit::ckpt
