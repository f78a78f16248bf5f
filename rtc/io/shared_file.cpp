#include "rtc/io/shared_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

namespace davit::rtc {

struct Guard {
  std::atomic<bool> taken = false;
  std::atomic<std::byte*> start = nullptr;
  std::atomic<std::size_t> bytes = 0;
  std::atomic<bool> cut = false;
};

namespace {

// A signal handler gets no argument, so these belong to the process.
std::array<Guard, 1024> guards;
struct sigaction earlier_handler;

void on_bus_error(int number, siginfo_t* info, void* /*context*/) {
  const int saved = errno;
  const auto* address = static_cast<std::byte*>(info->si_addr);
  for (Guard& guard : guards) {
    std::byte* start = guard.start;
    if (info->si_code <= 0 || start == nullptr || address < start || address >= start + guard.bytes)
      continue;
    if (::mmap(start, guard.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
               -1, 0) == MAP_FAILED)
      break;
    guard.cut = true;
    errno = saved;
    return;
  }
  ::sigaction(number, &earlier_handler, nullptr);
  std::ignore = std::raise(number);
}

Guard* take_guard() {
  [[maybe_unused]] static const int installed = [] {
    struct sigaction action{};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO;
    return ::sigaction(SIGBUS, &action, &earlier_handler);
  }();
  auto* found =
      std::ranges::find_if(guards, [](Guard& guard) { return !guard.taken.exchange(true); });
  return found == guards.end() ? nullptr : found;
}

void* map_file(void* address, std::size_t bytes, const Fd& file) {
  const int flags = MAP_SHARED | MAP_POPULATE | (address != nullptr ? MAP_FIXED : 0);
  return ::mmap(address, bytes, PROT_READ | PROT_WRITE, flags, file.get(), 0);
}

}  // namespace

bool lock_byte(const Fd& file, LockedByte byte, short type, int command) {
  const struct flock lock{.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
  return ::fcntl(file.get(), command, &lock) == 0;
}

Result<std::unique_ptr<SharedFile>> SharedFile::map(const Path& path, Fd file, Options options) {
  std::unique_ptr<SharedFile> shared(new SharedFile);
  shared->path_ = path;
  shared->options_ = std::move(options);
  TRY(shared->options_.check(file));
  TRY(shared->lock_for_writing(file));
  shared->guard_ = take_guard();
  if (shared->guard_ == nullptr)
    return fail("cannot map {}: there are too many streams", path.native());
  void* memory = map_file(nullptr, shared->capacity(), file);
  if (memory == MAP_FAILED) return fail_errno("cannot map {}", path.native());
  shared->file_ = std::move(file);
  shared->guard_->bytes = shared->capacity();
  shared->guard_->start = shared->memory_ = static_cast<std::byte*>(memory);
  return shared;
}

SharedFile::~SharedFile() {
  if (guard_ == nullptr) return;
  guard_->start = nullptr;
  if (memory_ != nullptr) ::munmap(memory_, capacity());
  guard_->cut = false;
  guard_->taken = false;
}

Result<> SharedFile::lock_for_writing(const Fd& file) const {
  if (!options_.writes || lock_byte(file, kWriting, F_WRLCK, F_OFD_SETLK)) return {};
  return fail(ErrorKind::conflict, "another process writes to {}", options_.title);
}

bool SharedFile::linked() const {
  struct stat info{};
  return ::fstat(file_.get(), &info) == 0 && info.st_nlink > 0;
}

Result<> SharedFile::follow() {
  struct stat mapped{};
  struct stat named{};
  if (::stat(path_.c_str(), &named) != 0) {
    return errno == ENOENT ? fail("{} was removed", options_.title)
                           : fail_errno("cannot read {}", options_.title);
  }
  ::fstat(file_.get(), &mapped);
  const bool same = named.st_dev == mapped.st_dev && named.st_ino == mapped.st_ino;
  const std::string event = options_.title + (same ? " was cut or made anew" : " was replaced");
  const Fd other = same ? Fd() : TRY(about(event, open_file(path_, O_RDWR | O_NOFOLLOW)));
  const Fd& file = same ? file_ : other;
  TRY(about(event, options_.check(file)));
  if (same && !guard_->cut) return {};
  if (options_.pinned) return fail("{}, which a GPU cannot follow; restart the loop", event);
  TRY(lock_for_writing(file));
  guard_->cut = false;
  // Neither the address nor the descriptor changes under the loop's thread.
  if (map_file(memory_, capacity(), file) == MAP_FAILED ||
      (!same && ::dup3(file.get(), file_.get(), O_CLOEXEC) < 0)) {
    guard_->cut = true;
    return fail_errno("cannot map {}", options_.title);
  }
  return fail("{}", event);
}

}  // namespace davit::rtc
