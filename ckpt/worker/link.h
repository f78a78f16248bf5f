#pragma once

#include <netinet/tcp.h>
#include <openssl/ssl.h>

#include <deque>
#include <memory>

#include "common/clock.h"
#include "common/os/files.h"

namespace davit::ckpt {

// One TLS connection that never blocks. Both ends prove that they have the key.
class Link {
 public:
  enum class Role { caller, callee };
  // `socket` is connected, and does not block.
  static Result<std::unique_ptr<Link>> secure(Fd socket, Role role, const std::string& key,
                                              Instant deadline);
  Link(Fd socket, std::string key) : socket_(std::move(socket)), key_(std::move(key)) {}
  Link(const Link&) = delete;

  // The bytes must stay where they are until `advance` has no more to wait for.
  void queue_send(std::span<char> bytes);
  void queue_receive(std::span<char> bytes);
  // Moves what can be moved now. Returns the poll events that it waits for, or 0 once it is done.
  Result<short> advance();
  // Until `advance` is done.
  Result<> complete(Instant deadline);
  // Fails if the peer's host is dead. Whoever waits without a deadline must ask now and then.
  Result<> check_peer() const;

  int descriptor() const { return socket_.get(); }
  const std::string& key() const { return key_; }

 private:
  Result<short> awaited_after(int status) const;
  Result<short> advance_sends();
  Result<short> advance_receives();

  Fd socket_;
  std::string key_;
  std::unique_ptr<SSL, decltype(&SSL_free)> tls_{nullptr, SSL_free};
  std::deque<std::span<char>> sends_;
  std::deque<std::span<char>> receives_;
};

// The kernel of a busy peer answers for it, so only a dead host leaves tries unanswered. That shows
// after a minute with data in flight, and within six if the peer's window had long been closed.
bool host_is_dead(const tcp_info& link);

Result<> await_event(int descriptor, short events, Instant deadline);

}  // namespace davit::ckpt
