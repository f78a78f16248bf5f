#include "daemon/fpga/image_audit.h"

#include <sys/stat.h>

#include "daemon/fpga/catalog_tables.h"
#include "daemon/store/event_log.h"
#include "rpc/transport.h"

namespace davit::manager {
namespace {

constexpr Duration kRereadInterval = 24h;

std::string file_stamp(const Path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return "";
  return fmt::format("{} {} {}.{}", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec);
}

Failure image_is_lost(const std::string& digest) {
  return fail(ErrorKind::unavailable, "image {} is damaged on the manager; see: davit status",
              digest.substr(0, 12));
}

}  // namespace

void ImageAudit::start(const Shared<Settings>& settings) {
  thread_.start([this, &settings] {
    outage_.observe(step());
    return settings.get().job_poll_interval;
  });
}

Result<> ImageAudit::step() {
  for (const Firmware& firmware : TRY(catalog_.list())) {
    for (const std::string& digest : digests_of(firmware)) {
      MutexLock lock(mutex_);
      const Reading last = readings_[digest];
      lock.unlock();
      if (clock_.now() >= last.expires || file_stamp(catalog_.path_of(digest)) != last.stamp)
        verify(digest);
    }
  }
  return {};
}

void ImageAudit::verify(const std::string& digest) {
  const Path path = catalog_.path_of(digest);
  const std::string stamp = file_stamp(path);
  const Result<std::string> found = digest_of_file(path);
  {
    const MutexLock lock(mutex_);
    // An error may pass, as on a file server.
    readings_[digest] = {stamp, found ? clock_.now() + kRereadInterval : Instant()};
  }
  const bool lost = found != digest;
  if (lost == catalog_.is_lost(digest)) return;
  Strings users;
  for (const Firmware& firmware : catalog_.list().value_or(std::vector<Firmware>())) {
    if (digests_of(firmware).contains(digest)) users.push_back(firmware.id.text());
  }
  // It may have been removed or replaced meanwhile.
  if ((lost && users.empty()) || file_stamp(path) != stamp || !catalog_.set_lost(digest, lost))
    return;
  const std::string subject =
      fmt::format("image {} of {}", digest.substr(0, 12), join(users, ", "));
  record_event(database_,
               {.level = lost ? log::Level::error : log::Level::info,
                .kind = lost ? "image_damaged" : "image_repaired",
                .message = !lost   ? subject + " is whole again"
                           : found ? subject + " does not match its digest"
                                   : fmt::format("{}: {}", subject, found.error().message)});
  registry_.revise_all();
}

Result<> ImageAudit::send(const std::string& digest, const Sink& sink) {
  TRY(check_digest(digest));
  if (catalog_.is_lost(digest)) return image_is_lost(digest);
  const Result<Fd> file = catalog_.open_image(digest);
  Sha256 hash;
  std::vector<char> buffer(rpc::kChunkSize);
  while (file) {
    const std::string_view bytes = read_some(*file, buffer).value_or("");
    if (bytes.empty()) break;
    hash.add(bytes);
    TRY(sink(bytes));
  }
  if (file && hash.finish() == digest) return {};
  verify(digest);
  if (file || catalog_.is_lost(digest)) return image_is_lost(digest);
  return fail(file.error());
}

Result<> ImageAudit::take_back(const std::string& digest,
                               const std::function<Result<>(const Sink&)>& source) {
  MutexLock lock(mutex_);
  if (!catalog_.is_lost(digest) || !returning_.insert(digest).second) {
    return fail(ErrorKind::conflict, "the manager does not need this image now");
  }
  lock.unlock();
  Result<> taken = [&]() -> Result<> {
    Upload upload = TRY(catalog_.begin_upload());
    TRY(source([&](std::string_view bytes) { return upload.append(bytes); }));
    TRY(catalog_.finish_upload(std::move(upload), digest, /*plain=*/true));
    verify(digest);
    return {};
  }();
  lock.lock();
  returning_.erase(digest);
  return taken;
}

}  // namespace davit::manager
