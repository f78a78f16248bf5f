#include "ckpt/store/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "ckpt/store/block_stream.h"

namespace davit::ckpt {

Path cache_path(const Path& base, const std::string& job, const Path& prefix) {
  return base / fmt::format("davit-ckpt.{}", ::geteuid()) /
         fmt::format("{}.{:016x}", job, checksum(prefix.native()));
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

void remove_spares(const Path& cache) {
  for (const Path& entry : list_folder(cache)) {
    if (entry.filename().native().starts_with("spare.")) remove_file(entry);
  }
}

}  // namespace davit::ckpt
