#include "ckpt/program/tracker_link.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/un.h>

#include <thread>

namespace davit::ckpt::program {
namespace {

// Pinning a large buffer's pages is the longest that a tracker does.
constexpr Duration kTrackerPatience = 5min;

short poll_one(const Fd& fd, short events, Duration wait) {
  pollfd watched{fd.get(), events, 0};
  ::poll(&watched, 1, static_cast<int>(wait.count()));
  return watched.revents;
}

}  // namespace

bool TrackerLink::has_hung_up() const { return poll_one(socket_, 0, 0ms) != 0; }

Result<> TrackerLink::send(tracker::Message request, const Fd& attachment) {
  request.serial = ++serial_;
  if (tracker::Packet(request).send(socket_.get(), attachment.get())) return {};
  return fail_errno("process {} does not answer", pid_);
}

Result<TrackerLink::Answer> TrackerLink::receive(Instant deadline) const {
  while (true) {
    if (poll_one(socket_, POLLIN, time_left(deadline)) == 0) {
      return fail(ErrorKind::timeout, "process {} does not answer", pid_);
    }
    tracker::Packet packet;
    int attachment = -1;
    if (!packet.receive(socket_.get(), attachment)) return fail("process {} has ended", pid_);
    Answer answer{packet.message(), Fd(attachment)};
    answer.message.text.back() = '\0';
    if (answer.message.serial != serial_) continue;
    if (answer.message.kind != tracker::Kind::failed) return answer;
    errno = static_cast<int>(answer.message.flags);
    if (errno != 0) return fail_errno("in process {}", pid_);
    return fail(ErrorKind::invalid, "process {} {}", pid_, printable(answer.message.text.data()));
  }
}

Result<TrackerLink::Answer> TrackerLink::ask(const tracker::Message& request,
                                             const Fd& attachment) {
  TRY(send(request, attachment));
  return receive(now() + kTrackerPatience);
}

Result<TrackerLinks> TrackerLinks::listen(const Path& folder) {
  const Fd place = TRY(open_file(folder, O_PATH));
  Fd listener(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_un address{AF_UNIX};
  fmt::format("/proc/self/fd/{}/{}", place.get(), tracker::kSocketName)
      .copy(address.sun_path, sizeof address.sun_path - 1);
  if (::bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(listener.get(), SOMAXCONN) != 0) {
    return fail_errno("cannot listen in {}", folder.native());
  }
  return TrackerLinks(std::move(listener));
}

std::list<TrackerLink>& TrackerLinks::all() {
  while (Fd socket{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)}) {
    silent_.push_back(std::move(socket));
  }
  silent_.remove_if([this](Fd& socket) {
    if (poll_one(socket, POLLIN, 0ms) == 0) return false;
    tracker::Packet hello;
    int none = -1;
    ucred peer{};
    socklen_t size = sizeof peer;
    if (hello.receive(socket.get(), none) &&
        ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0) {
      links_.emplace_back(std::move(socket), peer.pid, static_cast<pid_t>(hello.message().handle));
    }
    return true;
  });
  links_.remove_if(std::mem_fn(&TrackerLink::has_hung_up));
  return links_;
}

Result<TrackerLink*> TrackerLinks::to(pid_t pid) {
  for (const Instant deadline = now() + 30s; now() < deadline; std::this_thread::sleep_for(200us)) {
    const auto found = std::ranges::find(all(), pid, &TrackerLink::pid);
    if (found != links_.end()) return &*found;
  }
  return fail("process {} does not answer", pid);
}

}  // namespace davit::ckpt::program
