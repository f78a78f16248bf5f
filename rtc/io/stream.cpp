#include "rtc/io/stream.h"

#include "common/text.h"
#include "rtc/io/milk.h"
#include "rtc/io/ring_file.h"
#include "rtc/io/udp.h"

namespace davit::rtc {

Result<Endpoint> Endpoint::parse(std::string_view text, const Path& folder) {
  if (text.starts_with("ring:") && text.size() > 5) {
    return Endpoint{.ring = (folder / text.substr(5)).lexically_normal()};
  }
  if (text.starts_with("milk:") && text.size() > 5) {
    const std::string name(text.substr(5));
    if (name.size() < 80 && !contains(name, '/') && !name.ends_with(".im.shm"))
      return Endpoint{.milk = name};
    return fail(ErrorKind::invalid,
                R"("{}" is not the bare name of a stream; MILK_SHM_DIR gives the folder)", name);
  }
  const std::size_t colon = text.rfind(':');
  if (text.starts_with("udp:") && colon > 4) {
    std::string_view host = text.substr(4, colon - 4);
    if (host.starts_with("//")) host.remove_prefix(2);
    if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
    const auto port = parse_integer<std::uint16_t>(text.substr(colon + 1));
    if (port > 0 && !host.empty()) return Endpoint{.host = std::string(host), .port = *port};
  }
  return fail(ErrorKind::invalid, R"("{}" is none of udp:HOST:PORT, ring:PATH and milk:NAME)",
              text);
}

std::string Endpoint::text() const {
  if (!milk.empty()) return "milk:" + milk;
  return ring.empty() ? fmt::format("udp:{}:{}", host, port) : "ring:" + ring.native();
}

Path Endpoint::file() const { return milk.empty() ? ring : milk_file(milk); }

Result<FrameShape> Receiver::shape_at(const Endpoint& endpoint) {
  if (!endpoint.milk.empty()) return milk_shape(endpoint.file());
  if (!endpoint.ring.empty()) return ring_shape(endpoint.ring);
  return fail(ErrorKind::invalid, "{} does not tell the size of its frames", endpoint.text());
}

Result<std::unique_ptr<Receiver>> Receiver::open(const Endpoint& endpoint, FrameShape shape,
                                                 PacketCounts& counts, Reader reader) {
  if (!endpoint.milk.empty()) return open_milk_receiver(endpoint.file(), shape);
  if (!endpoint.ring.empty()) return open_ring_receiver(endpoint.ring, shape, reader);
  return open_udp_receiver(endpoint, shape, counts);
}

Result<std::unique_ptr<Sender>> Sender::open(const Endpoint& endpoint, FrameShape shape,
                                             int packet_bytes) {
  if (!endpoint.milk.empty()) return open_milk_sender(endpoint.file(), shape);
  if (!endpoint.ring.empty()) return open_ring_sender(endpoint.ring, shape);
  return open_udp_sender(endpoint, shape, packet_bytes);
}

}  // namespace davit::rtc
