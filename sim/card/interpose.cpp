// Preloaded under the real XRT library, this stands where the xocl kernel driver would.

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdio>

#include "sim/card/layout.h"
#include "sim/card/xocl.h"

namespace davit::sim {
namespace {

// Never destroyed, since XRT closes its cards from static destructors.
struct OpenCards {
  std::recursive_mutex mutex;
  std::map<int, std::shared_ptr<XoclFile>> by_fd;
};
std::atomic<OpenCards*> open_cards{nullptr};

template <class Function>
Function* next(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

std::optional<unsigned> card_minor(int folder, const char* path, int flags) {
  struct stat status{};
  const bool is_card = ::fstatat(folder, path, &status, flags) == 0 && S_ISCHR(status.st_mode) &&
                       major(status.st_rdev) == kCardMajor;
  return is_card ? std::optional(minor(status.st_rdev)) : std::nullopt;
}

std::shared_ptr<XoclFile> known_file(int fd) {
  OpenCards* cards = open_cards;
  if (cards == nullptr) return nullptr;
  const std::scoped_lock lock(cards->mutex);
  const auto found = cards->by_fd.find(fd);
  return found == cards->by_fd.end() ? nullptr : found->second;
}

// A card's file is set up at its first ioctl, so processes that make none are left alone.
std::shared_ptr<XoclFile> file_for_ioctl(int fd) {
  if (auto file = known_file(fd)) return file;
  const auto minor_number = card_minor(fd, "", AT_EMPTY_PATH);
  auto card = minor_number ? Hardware::open(*minor_number) : nullptr;
  if (!card) return nullptr;
  static auto* const cards = new OpenCards;
  open_cards = cards;
  const std::scoped_lock lock(cards->mutex);
  return cards->by_fd[fd] = std::make_shared<XoclFile>(std::move(card));
}

// This attribute is made when it is read, since a context ends with its process.
int open_kdsstat(std::string_view path) {
  const int fd = ::memfd_create("kdsstat", MFD_CLOEXEC);
  const bool in_use = Hardware::has_contexts(std::string(path.substr(0, path.rfind('/'))));
  ::dprintf(fd, "contexts:\t\t%d\n", in_use ? 1 : 0);
  ::lseek(fd, 0, SEEK_SET);
  return fd;
}

int open_at(int folder, const char* path, int flags, va_list rest) {
  static auto* const real = next<int(int, const char*, int, ...)>("openat");
  const std::string_view name = path;
  if (name.starts_with("/sys/bus/pci/") && name.ends_with("/kdsstat")) return open_kdsstat(name);
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const int fd = real(folder, path, flags, creates ? va_arg(rest, mode_t) : 0);
  if (fd >= 0 || errno != ENXIO) return fd;
  // The kernel has let the caller in, and only found no driver.
  if (card_minor(folder, path, 0)) return real(folder, path, O_PATH | (flags & O_CLOEXEC));
  errno = ENXIO;
  return -1;
}

}  // namespace
}  // namespace davit::sim

extern "C" {

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int fd = davit::sim::open_at(AT_FDCWD, path, flags, rest);
  va_end(rest);
  return fd;
}

int openat(int folder, const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int fd = davit::sim::open_at(folder, path, flags, rest);
  va_end(rest);
  return fd;
}

// What a fortified program calls when its flags are not a constant.
int __open_2(const char* path, int flags) { return open(path, flags, 0); }  // NOLINT

int close(int fd) {
  static auto* const real = davit::sim::next<int(int)>("close");
  if (const auto file = davit::sim::known_file(fd)) {
    davit::sim::OpenCards* cards = davit::sim::open_cards;
    const std::scoped_lock lock(cards->mutex);
    cards->by_fd.erase(fd);
  }
  return real(fd);
}

int ioctl(int fd, unsigned long request, ...) {
  static auto* const real = davit::sim::next<int(int, unsigned long, ...)>("ioctl");
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  const bool is_drm = (request >> 8 & 0xff) == 'd';
  const auto file = is_drm ? davit::sim::file_for_ioctl(fd) : nullptr;
  if (!file) return real(fd, request, argument);
  const int error = file->ioctl(request, argument);
  errno = error;
  return error == 0 ? 0 : -1;
}

// Through the system call, because allocators map memory before dlsym can work.
void* mmap(void* address, size_t length, int protection, int flags, int fd, off_t offset) noexcept {
  if (const auto file = fd >= 0 ? davit::sim::known_file(fd) : nullptr) {
    fd = file->mappable(offset);
    offset = 0;
  }
  const long mapped = ::syscall(SYS_mmap, address, length, protection, flags, fd, offset);
  return reinterpret_cast<void*>(mapped);  // NOLINT(performance-no-int-to-ptr)
}

// XRT polls the card to wait for a command, and a simulated one has finished or never will.
int poll(pollfd* watched, nfds_t count, int timeout) {
  static auto* const real = davit::sim::next<int(pollfd*, nfds_t, int)>("poll");
  const auto card = count == 1 ? davit::sim::known_file(watched->fd) : nullptr;
  if (!card) return real(watched, count, timeout);
  if (card->hung()) return real(nullptr, 0, timeout);
  ::usleep(100);
  watched->revents = POLLIN;
  return 1;
}

[[gnu::alias("open")]] int open64(const char* path, int flags, ...);
[[gnu::alias("openat")]] int openat64(int folder, const char* path, int flags, ...);
[[gnu::alias("__open_2")]] int __open64_2(const char* path, int flags);  // NOLINT
[[gnu::alias("mmap")]] void* mmap64(void* address, size_t length, int protection, int flags, int fd,
                                    off_t offset) noexcept;
}
