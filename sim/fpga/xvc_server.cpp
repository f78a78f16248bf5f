#include "sim/fpga/xvc_server.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

namespace davit::sim {
namespace {

constexpr std::size_t kLongestVector = 16384;

bool reply(const Fd& client, const void* bytes, std::size_t size) {
  return ::send(client.get(), bytes, size, MSG_NOSIGNAL) == static_cast<ssize_t>(size);
}

void switch_on(const Fd& socket, int level, int option) {
  const int on = 1;
  ::setsockopt(socket.get(), level, option, &on, sizeof on);
}

}  // namespace

Result<std::unique_ptr<XvcServer>> XvcServer::start(Fabric& fabric, TapIdentity identity,
                                                    const std::string& host, std::uint16_t port) {
  if (!host.starts_with("127.")) return fail("{} is not a loopback address", host);
  Fd listener(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  switch_on(listener, SOL_SOCKET, SO_REUSEADDR);
  sockaddr_in address{AF_INET, htons(port), {::inet_addr(host.c_str())}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (::bind(listener.get(), generic, size) != 0 || ::listen(listener.get(), 8) != 0 ||
      ::getsockname(listener.get(), generic, &size) != 0) {
    return fail_errno("cannot listen on {}:{}", host, port);
  }
  return std::make_unique<XvcServer>(fabric, identity, std::move(listener),
                                     fmt::format("{}:{}", host, ntohs(address.sin_port)));
}

XvcServer::XvcServer(Fabric& fabric, TapIdentity identity, Fd listener, std::string address)
    : fabric_(fabric),
      controller_(fabric, identity),
      listener_(std::move(listener)),
      address_(std::move(address)),
      thread_([this] { accept_clients(); }) {}

XvcServer::~XvcServer() {
  ending_ = true;
  ::shutdown(listener_.get(), SHUT_RDWR);
  thread_.join();
}

void XvcServer::inject(Fault fault, std::uint64_t bits) {
  struck_ = false;
  fault_at_ = bits_ + bits;
  fault_ = fault;
}

void XvcServer::accept_clients() {
  while (!ending_) {
    const Fd client(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    switch_on(client, IPPROTO_TCP, TCP_NODELAY);
    while (client && serve_message(client)) {
    }
  }
}

bool XvcServer::receive(const Fd& client, void* bytes, std::size_t size) const {
  for (std::size_t done = 0; done < size;) {
    // openFPGALoader sends a message in two writes, and a delayed ACK would hold up the second.
    switch_on(client, IPPROTO_TCP, TCP_QUICKACK);
    pollfd watched{client.get(), POLLIN, 0};
    if (ending_) return false;
    if (::poll(&watched, 1, 100) <= 0) continue;
    const ssize_t count = ::recv(client.get(), static_cast<char*>(bytes) + done, size - done, 0);
    if (count <= 0) return false;
    done += count;
  }
  return true;
}

bool XvcServer::serve_message(const Fd& client) {
  std::string verb(6, '\0');
  std::array<char, 5> rest{};
  if (!receive(client, verb.data(), verb.size())) return false;
  if (verb == "shift:") return serve_shift(client);
  if (verb == "settck") return receive(client, rest.data(), 5) && reply(client, &rest[1], 4);
  const std::string info = fmt::format("xvcServer_v1.0:{}\n", 2 * kLongestVector);
  return verb == "getinf" && receive(client, rest.data(), 2) &&
         reply(client, info.data(), info.size());
}

bool XvcServer::serve_shift(const Fd& client) {
  std::uint32_t bits = 0;
  if (!receive(client, &bits, sizeof bits) || bits > 8 * kLongestVector) return false;
  const std::size_t size = (bits + 7) / 8;
  std::vector<unsigned char> vectors(3 * size);
  unsigned char* tms = vectors.data();
  if (!receive(client, tms, 2 * size)) return false;

  Fault fault = Fault::none;
  if (fault_ != Fault::none && bits_ + bits > fault_at_) {
    fault = fault_ == Fault::dead ? Fault::dead : fault_.exchange(Fault::none);
    struck_ = true;
  }
  if (fault == Fault::stall) receive(client, tms, 1);
  if (fault == Fault::garble) tms[size + (size / 2)] ^= 1;
  if (fault != Fault::none && fault != Fault::garble) return false;
  {
    const std::scoped_lock lock(fabric_.mutex);
    controller_.shift(bits, tms, tms + size, tms + (2 * size));
  }
  bits_ += bits;
  return reply(client, tms + (2 * size), size);
}

}  // namespace davit::sim
