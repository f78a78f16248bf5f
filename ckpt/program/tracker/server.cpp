#include "ckpt/program/tracker/server.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/un.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <string>
#include <thread>

#include "ckpt/program/xocl.h"

namespace davit::ckpt::tracker {
namespace {

class Server {
 public:
  Server(OpenCards& cards, std::string folder) : cards_(cards), folder_(std::move(folder)) {}

  void run() {
    while (connect() && serve_until_stop()) {
      next_close(socket_);
      // To this thread, so that it has stopped before the call returns.
      ::tgkill(::getpid(), ::gettid(), SIGSTOP);
    }
    next_close(socket_);
    cards_.release();
  }

 private:
  // Through a descriptor, since the folder's path may be too long for an address.
  bool connect() {
    const int folder = ::open(folder_.c_str(), O_PATH | O_CLOEXEC);
    sockaddr_un address{AF_UNIX};
    std::snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder,
                  kSocketName);
    socket_ = ::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    const int result = ::connect(socket_, reinterpret_cast<sockaddr*>(&address), sizeof address);
    next_close(folder);
    return result == 0 &&
           Packet({.kind = Kind::hello, .handle = static_cast<std::uint32_t>(::gettid())})
               .send(socket_);
  }

  bool serve_until_stop() {
    while (true) {
      Packet request;
      int attachment = -1;
      if (!request.receive(socket_, attachment)) return false;
      if (request.message().kind == Kind::stop) return true;
      serial_ = request.message().serial;
      serve(request.message(), attachment);
      if (attachment >= 0) next_close(attachment);
    }
  }

  void answer(Message message, int attachment = -1) const {
    message.serial = serial_;
    Packet(message).send(socket_, attachment);
  }

  void answer_if(bool succeeded, std::uint32_t handle = 0, int attachment = -1) const {
    if (succeeded) return answer({.kind = Kind::done, .handle = handle}, attachment);
    answer({.kind = Kind::failed, .flags = static_cast<std::uint64_t>(errno)});
  }

  void map(const Message& request, int protection, int flags, int fd) const {
    void* address = reinterpret_cast<void*>(request.address);  // NOLINT(performance-no-int-to-ptr)
    answer_if(next_mmap(address, request.size, protection, flags | MAP_FIXED, fd,
                        static_cast<off_t>(request.offset)) == address);
  }

  // The driver remembers who opened a card, to end that process before a reset.
  void open(const Message& request) const {
    const int opened = ::open(request.text.data(), O_RDWR | O_CLOEXEC);
    answer_if(opened >= 0 && ::dup3(opened, request.fd, O_CLOEXEC) >= 0, 0, opened);
    next_close(opened);
  }

  void serve(const Message& request, int attachment) {
    switch (request.kind) {
      case Kind::hold:
        return cards_.hold(std::chrono::milliseconds(request.size),
                           [this](Message message) { answer(message); });
      case Kind::release:
        return cards_.release();
      case Kind::measure:
        return answer({.kind = Kind::done, .size = cards_.buffer_bytes()});
      case Kind::give:
        answer_if(true, 0, request.fd);
        ::dup3(cards_.placeholder(), request.fd, O_CLOEXEC);
        return;
      case Kind::take:
        return answer_if(::dup3(attachment, request.fd, O_CLOEXEC) >= 0);
      case Kind::open:
        return open(request);
      case Kind::unmap:
        return map(request, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
      case Kind::map:
        return map(request, static_cast<int>(request.flags), MAP_SHARED, request.fd);
      case Kind::wrap: {
        xocl::WrapMemory wrap{request.address,
                              {request.size, 0, static_cast<std::uint32_t>(request.flags)}};
        const bool wrapped = next_ioctl(request.fd, xocl::kWrapMemory, &wrap) == 0;
        return answer_if(wrapped, wrap.buffer.handle);
      }
      case Kind::renumber:
        cards_.renumber(request.fd, request.handle, static_cast<std::uint32_t>(request.flags));
        return answer_if(true);
      default:
        return answer({.kind = Kind::failed, .flags = ENOSYS});
    }
  }

  OpenCards& cards_;
  const std::string folder_;
  int socket_ = -1;
  std::uint32_t serial_ = 0;
};

}  // namespace

void start_server(OpenCards& cards) {
  Dl_info self{};
  ::dladdr(reinterpret_cast<void*>(&start_server), &self);
  const std::string path = self.dli_fname;
  // The program's signals are for its own threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread(&Server::run, Server(cards, path.substr(0, path.rfind('/')))).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace davit::ckpt::tracker
