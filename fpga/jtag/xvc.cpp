#include "fpga/jtag/xvc.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "common/text.h"

namespace davit::fpga {

Result<XvcAddress> XvcAddress::parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  const std::string host(text.substr(0, colon));
  const auto port = parse_integer<std::uint16_t>(text.substr(colon + 1));
  in_addr parsed{};
  if (port.value_or(0) == 0 || ::inet_pton(AF_INET, host.c_str(), &parsed) != 1) {
    return fail(ErrorKind::invalid, R"("{}" is not an IPv4 address and port, like 127.0.0.1:2542)",
                printable(text));
  }
  return XvcAddress{host, *port};
}

Result<XvcCable> XvcCable::connect(const XvcAddress& address, Instant deadline) {
  XvcCable cable(address, Fd(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)),
                 deadline);
  if (!cable.socket_) return fail_errno("cannot create a socket");
  const int on = 1;
  ::setsockopt(cable.socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  sockaddr_in peer{.sin_family = AF_INET, .sin_port = htons(address.port)};
  ::inet_pton(AF_INET, address.host.c_str(), &peer.sin_addr);
  // A refusal that comes later shows in the first send.
  if (::connect(cable.socket_.get(), reinterpret_cast<sockaddr*>(&peer), sizeof peer) != 0 &&
      errno != EINPROGRESS) {
    return cable.lost(ErrorKind::unavailable, std::generic_category().message(errno));
  }
  TRY(cable.greet());
  return cable;
}

// The answer is like "xvcServer_v1.0:2048\n", with the room for TMS and TDI together.
Result<> XvcCable::greet() {
  TRY(send("getinfo:"));
  std::string answer;
  for (char next = 0; next != '\n' && answer.size() < 64; answer += next) TRY(receive({&next, 1}));
  const auto room = parse_integer<std::size_t>(trim(answer.substr(answer.find(':') + 1)));
  if (!answer.starts_with("xvcServer_v1") || room.value_or(0) < 2) {
    return lost(ErrorKind::failed, "it does not speak XVC 1.0");
  }
  longest_ = std::min<std::size_t>(*room / 2, 1 << 16);
  return {};
}

Result<std::string> XvcCable::shift(std::string_view tms, std::string_view tdi, std::size_t bits) {
  std::string tdo((bits + 7) / 8, '\0');
  for (std::size_t at = 0; at < tdo.size(); at += longest_) {
    const std::size_t size = std::min(longest_, tdo.size() - at);
    const std::uint32_t count =
        htole32(static_cast<std::uint32_t>(std::min(8 * size, bits - (8 * at))));
    std::string message = "shift:";
    message.append(reinterpret_cast<const char*>(&count), sizeof count);
    TRY(send(message.append(tms.substr(at, size)).append(tdi.substr(at, size))));
    TRY(receive({tdo.data() + at, size}));
  }
  return tdo;
}

Result<> XvcCable::wait_for(short events) {
  if (!socket_) return fail(ErrorKind::unavailable, "{}: the connection was lost", name_);
  while (now() < deadline_) {
    pollfd watched{socket_.get(), events, 0};
    const Duration patience = std::min<Duration>(time_left(deadline_) + 1ms, 1h);
    if (::poll(&watched, 1, static_cast<int>(patience.count())) > 0) return {};
  }
  return lost(ErrorKind::timeout, "no answer in time");
}

Result<> XvcCable::send(std::string_view bytes) {
  while (!bytes.empty()) {
    TRY(wait_for(POLLOUT));
    const ssize_t count = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) continue;
    if (count < 0) return lost(ErrorKind::unavailable, std::generic_category().message(errno));
    bytes.remove_prefix(count);
  }
  return {};
}

Result<> XvcCable::receive(std::span<char> bytes) {
  while (!bytes.empty()) {
    TRY(wait_for(POLLIN));
    const ssize_t count = ::recv(socket_.get(), bytes.data(), bytes.size(), 0);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) continue;
    if (count < 0) return lost(ErrorKind::unavailable, std::generic_category().message(errno));
    if (count == 0) return lost(ErrorKind::unavailable, "it closed the connection");
    bytes = bytes.subspan(count);
  }
  return {};
}

Failure XvcCable::lost(ErrorKind kind, std::string_view cause) {
  socket_ = Fd();
  return fail(kind, "{}: {}", name_, cause);
}

}  // namespace davit::fpga
