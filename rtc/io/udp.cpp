#include "rtc/io/udp.h"

#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>

#include "common/log.h"
#include "common/text.h"
#include "rtc/core/buffer.h"

namespace davit::rtc {
namespace {

// Packets in one system call.
constexpr int kBatch = 32;

// Calls `visit(word, mask)` for the bits from `first` to `end`.
template <class Visit>
void for_bits(std::vector<std::uint64_t>& words, std::size_t first, std::size_t end, Visit visit) {
  for (std::size_t word = first / 64; word * 64 < end; ++word) {
    std::uint64_t mask = ~std::uint64_t{0};
    if (word == first / 64) mask <<= first % 64;
    if (word == end / 64) mask &= (std::uint64_t{1} << end % 64) - 1;
    visit(words[word], mask);
  }
}

struct UdpSocket {
  Fd fd;
  sockaddr_storage address{};
  socklen_t length = 0;
};

Result<UdpSocket> udp_socket(const Endpoint& endpoint) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  const int status =
      ::getaddrinfo(endpoint.host.c_str(), std::to_string(endpoint.port).c_str(), &hints, &found);
  if (status != 0) return fail(ErrorKind::invalid, "{}: {}", endpoint.text(), gai_strerror(status));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);
  UdpSocket socket{Fd(::socket(found->ai_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0))};
  if (!socket.fd) return fail_errno("cannot open {}", endpoint.text());
  std::memcpy(&socket.address, found->ai_addr, found->ai_addrlen);
  socket.length = found->ai_addrlen;
  return socket;
}

// Asks for room for some frames, and returns whether there is room for one.
bool widen_buffer(const Fd& socket, int option, int forcing_option, FrameShape shape) {
  int bytes = static_cast<int>(std::clamp<std::size_t>(4 * shape.bytes(), 1 << 20, 1 << 29));
  socklen_t size = sizeof bytes;
  if (::setsockopt(socket.get(), SOL_SOCKET, forcing_option, &bytes, size) != 0) {
    ::setsockopt(socket.get(), SOL_SOCKET, option, &bytes, size);
  }
  ::getsockopt(socket.get(), SOL_SOCKET, option, &bytes, &size);
  // The kernel reports twice what it has for data.
  return static_cast<std::size_t>(bytes) / 2 >= shape.bytes();
}

class UdpReceiver final : public Receiver {
 public:
  UdpReceiver(Fd socket, FrameShape shape, PacketCounts& counts)
      : socket_(std::move(socket)),
        memory_(Ring::bytes_for(shape)),
        ring_(memory_.data(), shape),
        assembler_(ring_, counts) {
    for (int i = 0; i < kBatch; ++i) {
      pieces_[i] = {packets_.data() + i * kRoom, kRoom};
      messages_[i].msg_hdr = {.msg_iov = &pieces_[i], .msg_iovlen = 1};
    }
  }

  Ring ring() const override { return ring_; }

  // A backlog is emptied, so that the newest frame wins; but a flood cannot hold the loop for ever.
  void receive(std::optional<FrameNumber> last) override {
    for (int turn = 0, count = kBatch; turn < 64 && count == kBatch; ++turn) {
      count = ::recvmmsg(socket_.get(), messages_.data(), kBatch, 0, nullptr);
      const Nanoseconds time = count > 0 ? monotonic() : Nanoseconds();
      for (int i = 0; i < count; ++i) {
        assembler_.accept({packets_.data() + i * kRoom, messages_[i].msg_len}, last, time);
      }
    }
  }

 private:
  // Not a power of two, or all packets would fight over the same cache sets.
  static constexpr std::size_t kRoom = 65536 + 1536;
  Fd socket_;
  Buffer memory_;
  Ring ring_;
  Assembler assembler_;
  Buffer packets_{kBatch * kRoom};
  std::array<iovec, kBatch> pieces_{};
  std::array<mmsghdr, kBatch> messages_{};
};

// The socket is not connected, or a listener that was away would fail later sends too.
class UdpSender final : public Sender {
 public:
  UdpSender(UdpSocket socket, FrameShape shape, int packet_bytes)
      : socket_(std::move(socket)),
        shape_(shape),
        per_packet_((packet_bytes - sizeof(PacketHeader)) / shape.value_bytes) {}

  bool send(FrameNumber frame, const void* values, Range rows, Origin origin) override {
    auto* bytes = static_cast<std::byte*>(const_cast<void*>(values));
    const std::size_t end = std::size_t{shape_.width} * rows.end;
    bool all = true;
    for (std::size_t next = std::size_t{shape_.width} * rows.first; next < end;) {
      int count = 0;
      for (; count < kBatch && next < end; ++count, next += per_packet_) {
        headers_[count] = {.value_bytes = static_cast<std::uint8_t>(shape_.value_bytes),
                           .flags = origin.closed,
                           .frame = frame,
                           .first = static_cast<std::uint32_t>(next),
                           .total = static_cast<std::uint32_t>(shape_.values()),
                           .origin = origin.frame};
        pieces_[count] = {iovec{&headers_[count], sizeof(PacketHeader)},
                          iovec{bytes + next * shape_.value_bytes,
                                std::min(per_packet_, end - next) * shape_.value_bytes}};
        messages_[count].msg_hdr = {.msg_name = &socket_.address,
                                    .msg_namelen = socket_.length,
                                    .msg_iov = pieces_[count].data(),
                                    .msg_iovlen = 2};
      }
      all &= ::sendmmsg(socket_.fd.get(), messages_.data(), count, 0) == count;
    }
    return all;
  }

 private:
  UdpSocket socket_;
  FrameShape shape_;
  std::size_t per_packet_;
  std::array<PacketHeader, kBatch> headers_{};
  std::array<std::array<iovec, 2>, kBatch> pieces_{};
  std::array<mmsghdr, kBatch> messages_{};
};

}  // namespace

Assembler::Assembler(Ring ring, PacketCounts& counts) : ring_(ring), counts_(counts) {
  // The last word never fills, which ends the search for the first gap.
  for (Slot& slot : slots_) slot.present.resize(ring.shape().values() / 64 + 1);
}

bool Assembler::well_formed(const PacketHeader& header, std::size_t bytes) const {
  const FrameShape shape = ring_.shape();
  return header.magic == PacketHeader::kMagic && header.version == PacketHeader::kVersion &&
         header.value_bytes == shape.value_bytes && header.total == shape.values() &&
         header.frame <= kLastFrameNumber && bytes % shape.value_bytes == 0 &&
         header.first + bytes / shape.value_bytes <= shape.values();
}

void Assembler::accept(std::span<const std::byte> packet, std::optional<FrameNumber> last,
                       Nanoseconds time) {
  PacketHeader header{.magic = 0};
  if (packet.size() > sizeof header) std::memcpy(&header, packet.data(), sizeof header);
  if (!well_formed(header, packet.size() - sizeof header)) {
    ++counts_.malformed;
    return;
  }
  const FrameShape shape = ring_.shape();
  const auto payload = packet.subspan(sizeof header);
  const std::size_t end = header.first + payload.size() / shape.value_bytes;
  Slot& slot = slots_[Ring::slot_of(header.frame)];
  // Rows below the last valid subaperture come after their frame is done, and are not late.
  if (last && (header.frame < *last || (header.frame == *last && slot.frame != last))) {
    ++counts_.late;
    return;
  }
  if (slot.frame != header.frame) {
    slot.frame = header.frame;
    slot.whole_words = 0;
    std::ranges::fill(slot.present, 0);
    ring_.claim(header.frame, {header.origin, (header.flags & 1) != 0});
  }
  // The first copy of a value stands: an engine may be reading it.
  std::uint64_t overlap = 0;
  for_bits(slot.present, header.first, end, [&](auto word, auto mask) { overlap |= word & mask; });
  if (overlap != 0) {
    ++counts_.doubled;
    return;
  }
  std::memcpy(
      ring_.values(Ring::slot_of(header.frame)) + std::size_t{header.first} * shape.value_bytes,
      payload.data(), payload.size());
  for_bits(slot.present, header.first, end, [](auto& word, auto mask) { word |= mask; });
  while (~slot.present[slot.whole_words] == 0) ++slot.whole_words;
  const std::size_t unbroken =
      64 * slot.whole_words + std::countr_one(slot.present[slot.whole_words]);
  const auto rows = static_cast<int>(unbroken / shape.width);
  if (rows > ring_.progress(Ring::slot_of(header.frame)).rows)
    ring_.publish(header.frame, rows, time);
}

Result<Endpoint> free_loopback_port() {
  const Fd probe(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (::bind(probe.get(), generic, size) != 0 || ::getsockname(probe.get(), generic, &size) != 0) {
    return fail_errno("cannot find a free port");
  }
  return Endpoint{.host = "127.0.0.1", .port = ntohs(address.sin_port)};
}

Result<std::unique_ptr<Receiver>> open_udp_receiver(const Endpoint& endpoint, FrameShape shape,
                                                    PacketCounts& counts) {
  UdpSocket socket = TRY(udp_socket(endpoint));
  if (!widen_buffer(socket.fd, SO_RCVBUF, SO_RCVBUFFORCE, shape)) {
    log::warning("{} cannot queue a frame of {}, and may lose packets; raise net.core.rmem_max",
                 endpoint.text(), format_bytes(shape.bytes()));
  }
  if (::bind(socket.fd.get(), reinterpret_cast<sockaddr*>(&socket.address), socket.length) != 0) {
    return fail_errno("cannot listen on {}", endpoint.text());
  }
  return std::make_unique<UdpReceiver>(std::move(socket.fd), shape, counts);
}

Result<std::unique_ptr<Sender>> open_udp_sender(const Endpoint& endpoint, FrameShape shape,
                                                int packet_bytes) {
  UdpSocket socket = TRY(udp_socket(endpoint));
  if (!widen_buffer(socket.fd, SO_SNDBUF, SO_SNDBUFFORCE, shape)) {
    log::warning("{} cannot queue a frame of {}, and may lose packets; raise net.core.wmem_max",
                 endpoint.text(), format_bytes(shape.bytes()));
  }
  return std::make_unique<UdpSender>(std::move(socket), shape, packet_bytes);
}

}  // namespace davit::rtc
