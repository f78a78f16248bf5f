#include "ckpt/worker/link.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <poll.h>

#include <cstring>

namespace davit::ckpt {
namespace {

// A system call for each record of 16 KiB would cost more than the cipher.
constexpr int kBatch = 128 << 10;

unsigned give_key(SSL* tls, const char* /*identity*/, unsigned char* key, unsigned room) {
  const std::string& secret = static_cast<const Link*>(SSL_get_app_data(tls))->key();
  if (secret.size() > room) return 0;
  std::ranges::copy(secret, key);
  return static_cast<unsigned>(secret.size());
}

unsigned give_name_and_key(SSL* tls, const char* hint, char* identity, unsigned identity_room,
                           unsigned char* key, unsigned room) {
  std::strncpy(identity, "davit-ckpt", identity_room);
  return give_key(tls, hint, key, room);
}

// Keepalive ends an idle link to a dead host in a minute, and `check_peer` one with data to send.
// TCP_USER_TIMEOUT would not do: it also ends a link whose peer is busy and does not read.
void tune_socket(const Fd& socket) {
  const auto set = [&](int level, int option, int value) {
    ::setsockopt(socket.get(), level, option, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 20);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 10);
  set(IPPROTO_TCP, TCP_KEEPCNT, 4);
}

}  // namespace

bool host_is_dead(const tcp_info& link) {
  constexpr unsigned kSilenceMs = 60'000;
  constexpr unsigned kRoundTripMs = 1'000;
  constexpr unsigned kTries = 3;
  if (link.tcpi_last_ack_recv < kSilenceMs) return false;
  // Silence alone proves nothing, since the kernel's tries come up to two minutes apart.
  const bool unanswered = link.tcpi_last_data_sent >= kRoundTripMs &&
                          link.tcpi_last_data_sent < link.tcpi_last_ack_recv;
  return link.tcpi_probes >= kTries || (link.tcpi_retransmits >= kTries && unanswered);
}

Result<> await_event(int descriptor, short events, Instant deadline) {
  pollfd watched{descriptor, events, 0};
  while (::poll(&watched, 1, static_cast<int>(time_left(deadline).count())) <= 0) {
    if (now() >= deadline) return fail(ErrorKind::unavailable, "no answer in time");
  }
  return {};
}

Result<std::unique_ptr<Link>> Link::secure(Fd socket, Role role, const std::string& key,
                                           Instant deadline) {
  tune_socket(socket);
  auto link = std::make_unique<Link>(std::move(socket), key);
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_method()),
                                                                  SSL_CTX_free);
  if (context) link->tls_.reset(SSL_new(context.get()));
  SSL* tls = link->tls_.get();
  if (tls == nullptr) return fail("cannot set up TLS");
  SSL_set_min_proto_version(tls, TLS1_3_VERSION);
  SSL_set_ciphersuites(tls, "TLS_AES_128_GCM_SHA256");
  SSL_set_num_tickets(tls, 0);
  SSL_set_app_data(tls, link.get());
  SSL_set_read_ahead(tls, 1);
  SSL_set_default_read_buffer_len(tls, kBatch);
  BIO* batched = BIO_push(BIO_new(BIO_f_buffer()), BIO_new_socket(link->descriptor(), BIO_NOCLOSE));
  BIO_set_write_buffer_size(batched, kBatch);
  SSL_set_bio(tls, BIO_new_socket(link->descriptor(), BIO_NOCLOSE), batched);
  if (role == Role::caller) {
    // No certificate is trusted, so a callee without the key cannot offer one instead.
    SSL_set_verify(tls, SSL_VERIFY_PEER, nullptr);
    SSL_set_psk_client_callback(tls, give_name_and_key);
    SSL_set_connect_state(tls);
  } else {
    SSL_set_psk_server_callback(tls, give_key);
    SSL_set_accept_state(tls);
  }
  for (int status = 0; (status = SSL_do_handshake(tls)) != 1;) {
    TRY(await_event(link->descriptor(), TRY(link->awaited_after(status)), deadline));
  }
  return link;
}

Result<short> Link::awaited_after(int status) const {
  const int error = SSL_get_error(tls_.get(), status);
  if (error == SSL_ERROR_WANT_READ) return POLLIN;
  if (error == SSL_ERROR_WANT_WRITE) return POLLOUT;
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return fail(ErrorKind::unavailable, "{}", reason != nullptr ? reason : "the connection broke");
}

void Link::queue_send(std::span<char> bytes) {
  if (!bytes.empty()) sends_.push_back(bytes);
}

void Link::queue_receive(std::span<char> bytes) {
  if (!bytes.empty()) receives_.push_back(bytes);
}

Result<short> Link::advance_sends() {
  for (; !sends_.empty(); sends_.pop_front()) {
    std::size_t count = 0;
    const int status = SSL_write_ex(tls_.get(), sends_[0].data(), sends_[0].size(), &count);
    if (status != 1) return awaited_after(status);
  }
  BIO* batched = SSL_get_wbio(tls_.get());
  if (BIO_flush(batched) == 1) return 0;
  if (BIO_should_retry(batched)) return POLLOUT;
  return fail(ErrorKind::unavailable, "the connection broke");
}

Result<short> Link::advance_receives() {
  while (!receives_.empty()) {
    std::span<char>& room = receives_[0];
    std::size_t count = 0;
    const int status = SSL_read_ex(tls_.get(), room.data(), room.size(), &count);
    if (status != 1) return awaited_after(status);
    room = room.subspan(count);
    if (room.empty()) receives_.pop_front();
  }
  return 0;
}

Result<short> Link::advance() {
  const short for_sends = TRY(advance_sends());
  return static_cast<short>(for_sends | TRY(advance_receives()));
}

Result<> Link::check_peer() const {
  tcp_info info{};
  socklen_t size = sizeof info;
  if (::getsockopt(descriptor(), IPPROTO_TCP, TCP_INFO, &info, &size) == 0 && host_is_dead(info)) {
    return fail(ErrorKind::unavailable, "its host has stopped answering");
  }
  return {};
}

Result<> Link::complete(Instant deadline) {
  for (short events = 0; (events = TRY(advance())) != 0;) {
    TRY(await_event(descriptor(), events, deadline));
  }
  return {};
}

}  // namespace davit::ckpt
