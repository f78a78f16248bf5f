// Between davit-ckpt-run and the tracker in a process that has a card open.
//
// A resumed program has the tracker that it started with, so kinds are only ever added. Nothing
// here allocates, since the tracker serves while the program's threads stand wherever they were
// stopped.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <cstring>

namespace davit::ckpt::tracker {

// In the tracker's own folder.
inline constexpr const char* kSocketName = "socket";

enum class Kind : std::uint32_t {
  // From the tracker.
  hello,       // `handle` is its thread.
  done,        // Ends an answer.
  failed,      // So does this, with the cause in `text`, or an errno in `flags`,
  busy,        // and this. `flags` is 1 if the program waits for the hold to end.
  file,        // The records of a hold: a card's `fd`, and then what that file has.
  context,     // `handle`.
  unit,        // `handle` is its context, `address` its index, `text` its name; `flags`.
  plain_unit,  // The same without a context, and with the image's UUID as `text`.
  buffer,      // `handle`, `flags`, `size`, and `address` if it wraps the program's memory.
  mapping,     // `handle` was mapped at `address`. It may have been unmapped since.
               // To the tracker.
  hold,        // Lets no new call through, and waits `size` ms for the kernels in flight.
  release,     // Has no answer.
  give,        // Answers with `fd`'s file, and leaves a placeholder there.
  take,        // Puts the attached file at `fd`.
  open,        // Opens `text` as `fd`, and answers with that file.
  unmap,       // `address`, `size`. The addresses stay reserved.
  map,         // `offset` of `fd` to `address`; `size`, and `flags` as mmap's protection.
  wrap,        // Makes a buffer of `address`, `size` and `flags`. Answers with its `handle`.
  renumber,    // The driver now knows context `handle` as `flags`.
  stop,        // Has no answer. It hangs up, stops its process, and connects when it runs again.
  measure,     // Answers with the `size` of all buffers, in whole pages. It needs no hold.
};

struct Message {
  Kind kind{};
  std::uint32_t serial = 0;  // An answer repeats the request's.
  int fd = -1;
  std::uint32_t handle = 0;
  std::uint64_t flags = 0;
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::uint64_t offset = 0;
  std::array<char, 128> text{};
};

// A message, with room for one descriptor.
class Packet {
 public:
  explicit Packet(const Message& message = {}) : message_(message) {}
  Packet(const Packet&) = delete;
  const Message& message() const { return message_; }

  bool send(int socket, int attachment = -1) {
    if (attachment < 0) {
      header_.msg_controllen = 0;
    } else {
      *CMSG_FIRSTHDR(&header_) = {CMSG_LEN(sizeof attachment), SOL_SOCKET, SCM_RIGHTS};
      std::memcpy(CMSG_DATA(CMSG_FIRSTHDR(&header_)), &attachment, sizeof attachment);
    }
    return ::sendmsg(socket, &header_, MSG_NOSIGNAL) == sizeof message_;
  }

  bool receive(int socket, int& attachment) {
    attachment = -1;
    if (::recvmsg(socket, &header_, MSG_CMSG_CLOEXEC) != sizeof message_) return false;
    if (const cmsghdr* first = CMSG_FIRSTHDR(&header_)) {
      std::memcpy(&attachment, CMSG_DATA(first), sizeof attachment);
    }
    return true;
  }

 private:
  Message message_;
  iovec body_{&message_, sizeof message_};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control_{};
  msghdr header_{nullptr, 0, &body_, 1, control_.data(), control_.size(), 0};
};

}  // namespace davit::ckpt::tracker
