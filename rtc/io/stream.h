// Numbered frames between processes, over UDP or a shared-memory ring. Pixels and commands travel
// alike. Once open, neither end allocates, locks or waits.
#pragma once

#include <memory>

#include "common/os/files.h"
#include "rtc/core/ring.h"

namespace davit::rtc {

struct Endpoint {
  // Reads "udp:HOST:PORT" or "ring:PATH". A relative PATH starts at `folder`.
  static Result<Endpoint> parse(std::string_view text, const Path& folder);
  std::string text() const;

  Path ring;  // Empty for UDP.
  std::string host;
  std::uint16_t port = 0;
  bool operator==(const Endpoint&) const = default;
};

// Any thread may read them.
struct PacketCounts {
  std::atomic<std::uint64_t> late = 0;
  std::atomic<std::uint64_t> doubled = 0;
  std::atomic<std::uint64_t> malformed = 0;
};

class Receiver {
 public:
  static Result<std::unique_ptr<Receiver>> open(const Endpoint& endpoint, FrameShape shape,
                                                PacketCounts& counts);
  virtual ~Receiver() = default;

  // Where frames appear.
  virtual Ring ring() const = 0;
  // Moves what has come into the ring. Frames up to `last` are of no more use.
  virtual void receive(std::optional<FrameNumber> /*last*/) {}
};

// What fits an Ethernet frame of 1,500 bytes, over IPv6 too.
inline constexpr int kDefaultPacketBytes = 1452;

class Sender {
 public:
  static Result<std::unique_ptr<Sender>> open(const Endpoint& endpoint, FrameShape shape,
                                              int packet_bytes = kDefaultPacketBytes);
  virtual ~Sender() = default;

  // `values` is the whole frame, of which `rows` are sent. A frame's rows go in order, from 0.
  virtual bool send(FrameNumber frame, const void* values, Range rows, Origin origin) = 0;
};

}  // namespace davit::rtc
