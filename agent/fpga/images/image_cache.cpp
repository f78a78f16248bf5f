#include "agent/fpga/images/image_cache.h"

#include <sys/stat.h>

#include "common/log.h"
#include "common/model/names.h"
#include "common/sha256.h"
#include "fpga/device_access.h"
#include "fpga/formats/image_info.h"

namespace davit::agent {
namespace {

Result<struct stat> status_of(const Path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return fail_errno("cannot find {}", path.native());
  return status;
}

Result<std::string> stamp_of(const Path& path) {
  const struct stat status = TRY(status_of(path));
  return fmt::format("{} {} {}.{}", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec);
}

Result<fpga::Image> image_at(const Path& path, const std::string& digest,
                             const Result<fpga::ImageInfo>& info) {
  if (!info) return fail(info.error());
  return fpga::Image{
      .digest = digest, .uuid = info->uuid, .platform = info->platform, .path = path};
}

Failure mismatch() {
  return fail(ErrorKind::invalid, "the image does not match its digest; add the firmware again");
}

}  // namespace

void ImageCache::Pins::add(const std::string& digest) {
  const MutexLock lock(cache_.mutex_);
  if (digests_.insert(digest).second) cache_.pinned_.insert(digest);
}

void ImageCache::Pins::clear() {
  const MutexLock lock(cache_.mutex_);
  for (const std::string& digest : digests_) cache_.pinned_.erase(cache_.pinned_.find(digest));
  digests_.clear();
}

ImageCache::ImageCache(Path folder, std::uint64_t capacity, Fetch fetch, InUse in_use)
    : folder_(std::move(folder)),
      capacity_(capacity),
      fetch_(std::move(fetch)),
      in_use_(std::move(in_use)) {
  StagedFile::sweep(folder_);
}

Result<> ImageCache::fetch(const std::string& digest, Instant deadline, Pins& pins) {
  pins.add(digest);
  return exclusively(digest, deadline, [&]() -> Result<> {
    if (check(digest) || TRY(download(digest, fetch_, deadline))) return {};
    return mismatch();
  });
}

Result<bool> ImageCache::import(const std::string& digest, const Fetch& source, Instant deadline,
                                Pins& pins) {
  pins.add(digest);
  TRY(check_digest(digest));
  return download(digest, source, deadline);
}

Result<> ImageCache::verify(const std::string& digest, Pins& pins) {
  pins.add(digest);
  return exclusively(digest, now() + 1min,
                     [&] { return check(digest).map([](const Checked&) {}); });
}

Result<fpga::Image> ImageCache::find(const std::string& digest, Pins& pins) {
  pins.add(digest);
  Result<fpga::Image> image;
  TRY(exclusively(digest, now() + 1min, [&] {
    return check(digest).map([&](const Checked& checked) { image = checked.image; });
  }));
  return image;
}

Result<fpga::Image> ImageCache::obtain(const std::string& digest, Instant deadline, Pins& pins) {
  TRY(fetch(digest, deadline, pins));
  return find(digest, pins);
}

Path ImageCache::path_of(const std::string& digest) const {
  const std::vector<Path> found = expand_glob(folder_ / (digest + ".*"));
  return found.empty() ? Path() : found[0];
}

std::map<std::string, Path> ImageCache::files() const {
  std::map<std::string, Path> found;
  for (const Path& path : list_folder(folder_)) {
    if (check_digest(path.stem().native())) found.emplace(path.stem(), path);
  }
  return found;
}

Result<> ImageCache::share(const std::set<std::string>& for_all, const Readers& readers) const {
  for (const auto& [digest, path] : files()) {
    const auto status = status_of(path);
    if (!status) continue;
    // Without a reader it takes no ACL, which not every file system has.
    const mode_t mode = for_all.contains(digest) ? 0644 : 0600;
    if (mode == 0600 && readers.contains(digest)) {
      TRY(fpga::restrict_file(path, readers.at(digest)));
    } else if ((status->st_mode & 0777) != mode && ::chmod(path.c_str(), mode) != 0 &&
               errno != ENOENT) {
      return fail_errno("cannot change the mode of {}", path.native());
    }
  }
  return {};
}

Result<> ImageCache::exclusively(const std::string& digest, Instant deadline,
                                 const std::function<Result<>()>& work) {
  TRY(check_digest(digest));
  MutexLock lock(mutex_);
  if (!released_.wait_until(lock, deadline,
                            [&]() DAVIT_REQUIRES(mutex_) { return !busy_.contains(digest); })) {
    return fail(ErrorKind::timeout, "the image is still being fetched");
  }
  busy_.insert(digest);
  lock.unlock();
  Result<> result = work();
  lock.lock();
  busy_.erase(digest);
  released_.notify_all();
  return result;
}

Result<ImageCache::Checked> ImageCache::check(const std::string& digest) {
  const Path path = path_of(digest);
  if (path.empty()) return fail(ErrorKind::not_found, "the image is not in the cache");
  const std::string stamp = TRY(stamp_of(path));
  {
    const MutexLock lock(mutex_);
    if (const auto known = checked_.find(digest);
        known != checked_.end() && known->second.stamp == stamp) {
      known->second.last_used = now();
      return known->second;
    }
  }
  if (TRY(digest_of_file(path)) != digest) {
    log::warning("{} does not match its digest; deleting it", path.native());
    remove_file(path);
    return mismatch();
  }
  const Checked checked{stamp, image_at(path, digest, fpga::read_any_image(path)), now()};
  const MutexLock lock(mutex_);
  return checked_[digest] = checked;
}

Result<bool> ImageCache::download(const std::string& digest, const Fetch& source,
                                  Instant deadline) {
  StagedFile file = TRY(StagedFile::create(folder_, 0600));
  TRY(source(digest, file, deadline));
  if (TRY(digest_of_file(file.path())) != digest) return false;
  // A copy that is here already may be open to a running job.
  if (check(digest)) return true;
  // Vendors' tools go by the extension.
  const auto info = fpga::read_any_image(file.path());
  const Path path =
      folder_ / fmt::format("{}.{}", digest, info ? format_name(info->format) : "data");
  TRY(file.commit(path, Survives::kill));
  const std::string stamp = TRY(stamp_of(path));
  {
    const MutexLock lock(mutex_);
    checked_[digest] = {stamp, image_at(path, digest, info), now()};
  }
  evict();
  return true;
}

void ImageCache::evict() {
  const MutexLock lock(mutex_);
  // Under the lock, so that a file that passes from a pin to a lease shows as one or the other.
  const std::set<std::string> in_use = in_use_();
  std::uint64_t total = 0;
  // By last use, and by age among those that were not used since the agent started.
  std::multimap<std::pair<Instant, std::int64_t>, std::pair<std::string, std::uint64_t>> victims;
  for (const auto& [digest, path] : files()) {
    const auto status = status_of(path);
    if (!status) continue;
    total += status->st_size;
    const Instant used = checked_.contains(digest) ? checked_[digest].last_used : Instant();
    if (pinned_.contains(digest) || in_use.contains(digest)) continue;
    victims.insert({{used, status->st_mtime}, {digest, status->st_size}});
  }
  for (const auto& [age, victim] : victims) {
    if (total <= capacity_) break;
    remove_file(path_of(victim.first));
    checked_.erase(victim.first);
    total -= victim.second;
  }
}

}  // namespace davit::agent
