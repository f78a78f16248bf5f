#include "ckpt/worker/mesh.h"

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <csignal>

#include "ckpt/worker/link.h"

namespace davit::ckpt {
namespace {

constexpr Duration kPeerCheckInterval = 5s;

using Address = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

Result<Address> resolve(const std::string& host, int port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  if (error != 0) return fail("cannot resolve {}: {}", host, ::gai_strerror(error));
  return Address(found, freeaddrinfo);
}

Fd socket_for(const addrinfo& address) {
  return Fd(::socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

Result<std::unique_ptr<Link>> dial(const Greeting& peer, const WorkerSetup& setup,
                                   Instant deadline) {
  const Address address = TRY(resolve(peer.host, peer.port));
  Fd socket = socket_for(*address);
  if (::connect(socket.get(), address->ai_addr, address->ai_addrlen) != 0 && errno != EINPROGRESS) {
    return fail_errno("cannot connect");
  }
  TRY(await_event(socket.get(), POLLOUT, deadline));
  auto link = TRY(Link::secure(std::move(socket), Link::Role::caller, setup.key, deadline));
  std::string self = pack(setup.self);
  link->queue_send(self);
  TRY(link->complete(deadline));
  return link;
}

Result<std::pair<int, std::unique_ptr<Link>>> pick_up(const Fd& listener, const std::string& key) {
  // Anyone can connect, and must not hold up the workers for long.
  const Instant deadline = now() + 5s;
  Fd socket(::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket) return fail_errno("cannot accept a connection");
  auto link = TRY(Link::secure(std::move(socket), Link::Role::callee, key, deadline));
  std::string peer = pack(0);
  link->queue_receive(peer);
  TRY(link->complete(deadline));
  return std::pair(TRY(unpack<int>(peer)), std::move(link));
}

class Mesh : public StarTransport {
 public:
  using Links = std::map<int, std::unique_ptr<Link>>;
  Mesh(int self, int size, Links links) : self_(self), size_(size), links_(std::move(links)) {}

  int self() const override { return self_; }
  int size() const override { return size_; }

  Result<> exchange(std::span<const Message> sends, std::span<const Message> receives) override {
    if (state_) state_ = move_all(sends, receives);
    // Hanging up tells the neighbours, and they tell theirs.
    if (!state_) links_.clear();
    return state_;
  }

 private:
  Result<> move_all(std::span<const Message> sends, std::span<const Message> receives) {
    std::set<int> busy;
    for (const auto& [peer, bytes] : sends) links_.at(*busy.insert(peer).first)->queue_send(bytes);
    for (const auto& [peer, bytes] : receives) {
      links_.at(*busy.insert(peer).first)->queue_receive(bytes);
    }
    for (Instant next_check = now() + kPeerCheckInterval;;) {
      const bool checks = now() >= next_check;
      if (checks) next_check = now() + kPeerCheckInterval;
      std::vector<pollfd> waiting;
      for (auto peer = busy.begin(); peer != busy.end();) {
        Link& link = *links_[*peer];
        const Result<> alive = checks ? link.check_peer() : Result<>();
        const Result<short> events = alive.and_then([&] { return link.advance(); });
        if (!events)
          return fail(ErrorKind::unavailable, "worker {} is gone: {}", *peer,
                      events.error().message);
        if (*events != 0) waiting.push_back({link.descriptor(), *events, 0});
        peer = *events == 0 ? busy.erase(peer) : std::next(peer);
      }
      if (waiting.empty()) return {};
      ::poll(waiting.data(), waiting.size(), static_cast<int>(kPeerCheckInterval.count()));
    }
  }

  int self_;
  int size_;
  Links links_;
  Result<> state_;
};

}  // namespace

Result<MeshListener> MeshListener::open(const std::string& host) {
  const Address address = TRY(resolve(host, 0));
  Fd socket = socket_for(*address);
  sockaddr_storage bound{};
  socklen_t length = sizeof bound;
  auto* generic = reinterpret_cast<sockaddr*>(&bound);
  std::array<char, NI_MAXHOST> number{};
  std::array<char, NI_MAXSERV> port{};
  if (::bind(socket.get(), address->ai_addr, address->ai_addrlen) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0 ||
      ::getsockname(socket.get(), generic, &length) != 0 ||
      ::getnameinfo(generic, length, number.data(), number.size(), port.data(), port.size(),
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return fail_errno("cannot listen on {}", host);
  }
  return MeshListener{std::move(socket),
                      {number.data(), parse_integer<int>(port.data()).value_or(0)}};
}

std::set<int> star_of(const WorkerSetup& setup) {
  if (setup.self != 0) return {0};
  std::set<int> others;
  for (int worker = 1; worker < std::ssize(setup.workers); ++worker) others.insert(worker);
  return others;
}

std::set<int> neighbours_of(const WorkerSetup& setup) {
  std::set<int> neighbours = star_of(setup);
  for (const auto& [store, arrangement] : setup.config.levels) {
    for (const Set& set : arrangement.sets) {
      std::set<int> workers;
      for (const int part : set.members) workers.insert(arrangement.process_of[part]);
      if (workers.contains(setup.self)) neighbours.merge(workers);
    }
  }
  neighbours.erase(setup.self);
  return neighbours;
}

Result<std::unique_ptr<Transport>> join_mesh(MeshListener listener, const WorkerSetup& setup,
                                             const std::set<int>& neighbours, Instant deadline) {
  // OpenSSL writes without MSG_NOSIGNAL, and a lost peer must be an error, not our end.
  std::signal(SIGPIPE, SIG_IGN);
  // Each calls those before it and then answers those after it, so no circle can form.
  Mesh::Links links;
  for (const int peer : neighbours) {
    if (peer > setup.self) break;
    const Greeting& where = setup.workers[peer];
    links[peer] =
        TRY(about(fmt::format("cannot reach the worker at {} port {}", where.host, where.port),
                  dial(where, setup, deadline)));
  }
  while (links.size() < neighbours.size()) {
    if (now() >= deadline || !await_event(listener.socket.get(), POLLIN, deadline)) {
      return fail("the other workers have not reached {}; check checkpoints.address in agent.toml",
                  listener.greeting.host);
    }
    auto call = pick_up(listener.socket, setup.key);
    if (call && neighbours.contains(call->first)) links.insert(std::move(*call));
  }
  return std::make_unique<Mesh>(setup.self, static_cast<int>(setup.workers.size()),
                                std::move(links));
}

}  // namespace davit::ckpt
