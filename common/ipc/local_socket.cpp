#include "common/ipc/local_socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <climits>
#include <cstring>

namespace davit {

NLOHMANN_JSON_SERIALIZE_ENUM(ErrorKind, {{ErrorKind::failed, "failed"},
                                         {ErrorKind::invalid, "invalid"},
                                         {ErrorKind::not_found, "not_found"},
                                         {ErrorKind::conflict, "conflict"},
                                         {ErrorKind::denied, "denied"},
                                         {ErrorKind::unavailable, "unavailable"},
                                         {ErrorKind::timeout, "timeout"}})

namespace {

// A message header with room for one descriptor.
struct Packet {
  explicit Packet(std::string& bytes) : data{bytes.data(), bytes.size()} {
    header.msg_iov = &data;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = CMSG_LEN(sizeof(int));
  }
  Packet(const Packet&) = delete;

  iovec data;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

Result<sockaddr_un> socket_address(const Path& socket) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (socket.native().size() >= sizeof address.sun_path) {
    return fail(ErrorKind::invalid, "{} is too long for a socket's path", socket.native());
  }
  std::ranges::copy(socket.native(), address.sun_path);
  return address;
}

Result<Fd> new_socket(int flags) {
  Fd fd(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0));
  if (!fd) return fail_errno("cannot create a socket");
  return fd;
}

Result<> await_socket(const Fd& fd, short event, Instant deadline) {
  pollfd watched{.fd = fd.get(), .events = event};
  while (true) {
    const auto wait = std::min<Duration::rep>(time_left(deadline).count(), INT_MAX);
    const int ready = ::poll(&watched, 1, static_cast<int>(wait));
    if (ready > 0) return {};
    if (ready < 0 && errno != EINTR) return fail_errno("cannot wait for a socket");
    if (now() >= deadline) return fail(ErrorKind::timeout, "no answer in time");
  }
}

Failure as_unavailable(Failure failure) {
  failure.value().kind = ErrorKind::unavailable;
  return failure;
}

}  // namespace

Result<LocalConnection> LocalConnection::connect(const Path& socket, Instant deadline) {
  const sockaddr_un address = TRY(socket_address(socket));
  Fd fd = TRY(new_socket(0));
  // This bounds the wait for room in a stopped listener's queue.
  const auto wait = std::max(time_left(deadline), 1ms).count();
  const timeval limit{.tv_sec = wait / 1000, .tv_usec = wait % 1000 * 1000};
  ::setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  if (::connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return as_unavailable(fail_errno("cannot connect to {}", socket.native()));
  }
  return LocalConnection(std::move(fd));
}

Result<uid_t> LocalConnection::peer_user() const {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(fd_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    return fail_errno("cannot identify the peer");
  }
  return peer.uid;
}

Result<> LocalConnection::send(Json body, Instant deadline, const Fd& attachment) {
  body["version"] = kLocalProtocolVersion;
  std::string bytes = to_text(body);
  if (bytes.size() > kLargestLocalMessage) return fail(ErrorKind::invalid, "message too large");
  Packet packet(bytes);
  if (attachment) {
    const cmsghdr rights{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    const int fd = attachment.get();
    std::memcpy(packet.control.data(), &rights, sizeof rights);
    std::memcpy(&packet.control[CMSG_LEN(0)], &fd, sizeof fd);
  } else {
    packet.header.msg_controllen = 0;
  }
  TRY(await_socket(fd_, POLLOUT, deadline));
  if (::sendmsg(fd_.get(), &packet.header, MSG_NOSIGNAL | MSG_DONTWAIT) < 0) {
    return as_unavailable(fail_errno("cannot send"));
  }
  return {};
}

Result<> LocalConnection::send_error(const Error& error, Instant deadline) {
  return send({{"error", error.message}, {"kind", error.kind}}, deadline);
}

Result<LocalMessage> LocalConnection::receive(Instant deadline) {
  TRY(await_socket(fd_, POLLIN, deadline));
  std::string bytes(kLargestLocalMessage, '\0');
  Packet packet(bytes);
  constexpr int kFlags = MSG_CMSG_CLOEXEC | MSG_DONTWAIT;
  ssize_t size = ::recvmsg(fd_.get(), &packet.header, kFlags);
  // A peer that refuses a call unread leaves this error in front of its reason.
  if (size < 0 && errno == ECONNRESET) size = ::recvmsg(fd_.get(), &packet.header, kFlags);
  if (size < 0) return as_unavailable(fail_errno("cannot receive"));
  LocalMessage message;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&packet.header);
      rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    int fd = -1;
    std::memcpy(&fd, &packet.control[CMSG_LEN(0)], sizeof fd);
    message.attachment = Fd(fd);
  }
  if (size == 0) return fail(ErrorKind::unavailable, "the peer hung up");
  if ((packet.header.msg_flags & MSG_TRUNC) != 0) {
    return fail(ErrorKind::invalid, "message too large");
  }
  bytes.resize(size);
  message.body = TRY(parse_json_object(bytes));
  if (message.body["version"] != kLocalProtocolVersion) {
    return fail(ErrorKind::invalid, "the peer speaks local protocol {}, not {}",
                to_text(message.body["version"]), kLocalProtocolVersion);
  }
  if (message.body.contains("error")) {
    const std::string error = TRY(decode<std::string>(message.body["error"]));
    return fail(message.body["kind"].get<ErrorKind>(), "{}", error);
  }
  return message;
}

Result<LocalListener> LocalListener::listen(const Path& socket) {
  const sockaddr_un address = TRY(socket_address(socket));
  Fd fd = TRY(new_socket(SOCK_NONBLOCK));
  remove_file(socket);
  if (::bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      ::chmod(socket.c_str(), 0666) != 0 || ::listen(fd.get(), SOMAXCONN) != 0) {
    return fail_errno("cannot listen on {}", socket.native());
  }
  return LocalListener(std::move(fd));
}

Result<LocalConnection> LocalListener::accept(Instant deadline) {
  TRY(await_socket(fd_, POLLIN, deadline));
  Fd fd(::accept4(fd_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!fd) return fail_errno("cannot accept a connection");
  return LocalConnection(std::move(fd));
}

void LocalListener::hang_up() { ::shutdown(fd_.get(), SHUT_RDWR); }

}  // namespace davit
