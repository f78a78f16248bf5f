#include "agent/image_cache.h"

#include <sys/stat.h>

#include "common/log.h"
#include "common/sha256.h"
#include "fpga/xclbin.h"

namespace davit::agent {
namespace {

// Long enough for a job to get from `obtain` to its lease, which protects the image from then on.
constexpr Duration kEvictionGrace = 1s;

Result<struct stat> status_of(const Path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return fail_errno("cannot find {}", path.native());
  return status;
}

}  // namespace

ImageCache::ImageCache(Path folder, std::uint64_t capacity, Fetch fetch, InUse in_use)
    : folder_(std::move(folder)),
      capacity_(capacity),
      fetch_(std::move(fetch)),
      in_use_(std::move(in_use)) {
  StagedFile::sweep(folder_);
}

Result<fpga::Image> ImageCache::find(const std::string& digest) {
  return exclusively(digest, now() + 1min, [&] { return check(digest); });
}

Result<fpga::Image> ImageCache::obtain(const std::string& digest, Instant deadline) {
  return exclusively(digest, deadline, [&]() -> Result<fpga::Image> {
    if (auto image = check(digest)) return image;
    TRY(download(digest, deadline));
    evict(digest);
    return check(digest);
  });
}

Result<fpga::Image> ImageCache::exclusively(const std::string& digest, Instant deadline,
                                            const std::function<Result<fpga::Image>()>& work) {
  TRY(check_digest(digest));
  std::unique_lock lock(mutex_);
  if (!released_.wait_until(lock, deadline, [&] { return !busy_.contains(digest); })) {
    return fail(ErrorKind::timeout, "the image is still being fetched");
  }
  busy_.insert(digest);
  lock.unlock();
  Result<fpga::Image> result = work();
  lock.lock();
  busy_.erase(digest);
  released_.notify_all();
  return result;
}

Result<fpga::Image> ImageCache::check(const std::string& digest) {
  const Path path = path_of(digest);
  const struct stat status = TRY(status_of(path));
  const std::string stamp = fmt::format("{} {} {}.{}", status.st_ino, status.st_size,
                                        status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  {
    const std::scoped_lock lock(mutex_);
    if (const auto known = checked_.find(digest);
        known != checked_.end() && known->second.stamp == stamp) {
      known->second.last_used = now();
      return known->second.image;
    }
  }
  if (TRY(digest_of_file(path)) != digest) {
    log::warning("{} does not match its digest; deleting it", path.native());
    remove_file(path);
    return fail(ErrorKind::invalid, "the image does not match its digest; add the firmware again");
  }
  const fpga::Xclbin xclbin = TRY(fpga::read_xclbin(path));
  fpga::Image image{
      .digest = digest, .uuid = xclbin.uuid, .platform = xclbin.platform, .path = path};
  const std::scoped_lock lock(mutex_);
  checked_[digest] = {stamp, image, now()};
  return image;
}

Result<> ImageCache::download(const std::string& digest, Instant deadline) {
  // Jobs read it through DAVIT_FPGA_IMAGE.
  StagedFile file = TRY(StagedFile::create(folder_, 0644));
  TRY(fetch_(digest, file, deadline));
  return file.commit(path_of(digest), Survives::kill);
}

void ImageCache::evict(const std::string& newest) {
  const std::set<std::string> in_use = in_use_();
  const std::scoped_lock lock(mutex_);
  std::uint64_t total = 0;
  // By last use, and by age among those that were not used since the agent started.
  std::multimap<std::pair<Instant, std::int64_t>, std::pair<std::string, std::uint64_t>> victims;
  for (const Path& path : list_folder(folder_)) {
    const auto status = status_of(path);
    if (!status || path.extension() != ".xclbin") continue;
    total += status->st_size;
    const std::string digest = path.stem();
    const Instant used = checked_.contains(digest) ? checked_[digest].last_used : Instant();
    if (digest == newest || in_use.contains(digest) || busy_.contains(digest) ||
        used > now() - kEvictionGrace) {
      continue;
    }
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
