// The protocol between processes of one host: one JSON object a packet over SOCK_SEQPACKET.
#pragma once

#include <sys/types.h>

#include "common/clock.h"
#include "common/json.h"
#include "common/os/files.h"

namespace davit {

inline constexpr int kLocalProtocolVersion = 1;
inline constexpr std::size_t kLargestLocalMessage = 64 << 10;

struct LocalMessage {
  Json body;
  Fd attachment;  // For content that is too large for a packet.
};

class LocalConnection {
 public:
  // Fails with `unavailable` if nobody listens.
  static Result<LocalConnection> connect(const Path& socket, Instant deadline);
  explicit LocalConnection(Fd fd) : fd_(std::move(fd)) {}

  // As the kernel vouches for it.
  Result<uid_t> peer_user() const;

  Result<> send(Json body, Instant deadline, const Fd& attachment = {});
  Result<> send_error(const Error& error, Instant deadline);
  // An error that the peer sent comes back as this call's error.
  Result<LocalMessage> receive(Instant deadline);

 private:
  Fd fd_;
};

class LocalListener {
 public:
  // Replaces a stale socket. Every user may connect, so check `peer_user`.
  static Result<LocalListener> listen(const Path& socket);
  Result<LocalConnection> accept(Instant deadline);
  // Ends the wait of an `accept` in another thread, and makes later ones fail at once.
  void hang_up();

 private:
  explicit LocalListener(Fd fd) : fd_(std::move(fd)) {}
  Fd fd_;
};

}  // namespace davit
