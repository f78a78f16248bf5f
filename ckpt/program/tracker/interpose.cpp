// davit-card-tracker.so is preloaded into a program under `davit ckpt run`, if its job has cards.
// Until a process opens one, each call only looks at one byte and goes on.

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdarg>
#include <string_view>

#include "ckpt/program/tracker/server.h"
#include "ckpt/program/xocl.h"

namespace davit::ckpt::tracker {
namespace {

// A card under a higher descriptor goes untracked, so a checkpoint refuses it.
std::array<std::atomic<bool>, 1 << 14> card_descriptors;
// Never destroyed, since XRT closes its cards from static destructors.
std::atomic<OpenCards*> open_cards{nullptr};

bool is_card(int fd) {
  return fd >= 0 && fd < std::ssize(card_descriptors) && card_descriptors[fd];
}

// The child has no tracker's thread, and the lock may be held by a thread that it lacks too.
void forget_after_fork() {
  if (open_cards.exchange(nullptr) == nullptr) return;
  for (std::atomic<bool>& tracked : card_descriptors) tracked = false;
}

// XRT's first call on a card asks for the driver's version.
void track_if_xocl(int fd, const xocl::Version& version) {
  if (fd >= std::ssize(card_descriptors) || version.name == nullptr || version.name_length != 4 ||
      std::string_view(version.name, 4) != "xocl") {
    return;
  }
  [[maybe_unused]] static const int registered =
      ::pthread_atfork(nullptr, nullptr, forget_after_fork);
  OpenCards* cards = open_cards;
  if (cards == nullptr) {
    auto* made = new OpenCards;
    if (open_cards.compare_exchange_strong(cards, made)) start_server(*made);
  }
  // XRT leaves it to every program that this one runs, which could not move with it.
  ::fcntl(fd, F_SETFD, FD_CLOEXEC);
  open_cards.load()->add(fd);
  card_descriptors[fd] = true;
}

template <class Function>
Function* next(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

}  // namespace

int next_close(int fd) {
  static auto* const real = next<int(int)>("close");
  return real(fd);
}

int next_ioctl(int fd, unsigned long request, void* argument) {
  static auto* const real = next<int(int, unsigned long, ...)>("ioctl");
  return real(fd, request, argument);
}

// Through the system call, because allocators map memory before dlsym can work.
void* next_mmap(void* address, size_t size, int protection, int flags, int fd, off_t offset) {
  const long mapped = ::syscall(SYS_mmap, address, size, protection, flags, fd, offset);
  return reinterpret_cast<void*>(mapped);  // NOLINT(performance-no-int-to-ptr)
}

int next_poll(pollfd* watched, nfds_t count, int timeout_ms) {
  static auto* const real = next<int(pollfd*, nfds_t, int)>("poll");
  return real(watched, count, timeout_ms);
}

}  // namespace davit::ckpt::tracker

namespace tracker = davit::ckpt::tracker;

extern "C" {

int close(int fd) {
  if (!tracker::is_card(fd)) return tracker::next_close(fd);
  tracker::card_descriptors[fd] = false;
  return tracker::open_cards.load()->close(fd);
}

int ioctl(int fd, unsigned long request, ...) noexcept {
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  // The kernel looks only at these bits, and some callers pass a negative int.
  request = static_cast<std::uint32_t>(request);
  if (tracker::is_card(fd)) return tracker::open_cards.load()->ioctl(fd, request, argument);
  const int result = tracker::next_ioctl(fd, request, argument);
  if (result == 0 && request == davit::ckpt::xocl::kVersion) {
    tracker::track_if_xocl(fd, *static_cast<davit::ckpt::xocl::Version*>(argument));
  }
  return result;
}

void* mmap(void* address, size_t size, int protection, int flags, int fd, off_t offset) noexcept {
  if (tracker::is_card(fd) && (flags & MAP_ANONYMOUS) == 0) {
    return tracker::open_cards.load()->mmap(address, size, protection, flags, fd, offset);
  }
  if (fd < 0) return tracker::next_mmap(address, size, protection, flags, fd, offset);
  static auto* const real = tracker::next<decltype(mmap)>("mmap");
  return real(address, size, protection, flags, fd, offset);
}

// Under another name, since glibc declares that poll only writes to `watched`.
int tracked_poll(pollfd* watched, nfds_t count, int timeout_ms) __asm__("poll");
int tracked_poll(pollfd* watched, nfds_t count, int timeout_ms) {
  if (count != 1 || !tracker::is_card(watched->fd))
    return tracker::next_poll(watched, count, timeout_ms);
  return tracker::open_cards.load()->poll(*watched, timeout_ms);
}

[[gnu::alias("mmap")]] void* mmap64(void* address, size_t size, int protection, int flags, int fd,
                                    off_t offset) noexcept;
}
