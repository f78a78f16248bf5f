// Numbered frames between processes, over UDP, a shared-memory ring or an ImageStreamIO stream.
// Pixels and commands travel alike. Once open, neither end allocates, locks or waits.
#pragma once

#include <memory>

#include "common/os/files.h"
#include "rtc/core/ring.h"

namespace davit::rtc {

struct Endpoint {
  // Reads "udp:HOST:PORT", "ring:PATH" or "milk:NAME". A relative PATH starts at `folder`.
  static Result<Endpoint> parse(std::string_view text, const Path& folder);
  std::string text() const;
  // Empty for UDP.
  Path file() const;

  Path ring;
  std::string host;
  std::uint16_t port = 0;
  std::string milk;
  bool operator==(const Endpoint&) const = default;
};

// Any thread may read them.
struct PacketCounts {
  std::atomic<std::uint64_t> late = 0;
  std::atomic<std::uint64_t> doubled = 0;
  std::atomic<std::uint64_t> malformed = 0;
};

class Stream {
 public:
  virtual ~Stream() = default;

  // For one thread beside the loop's, now and then. It fails while the stream's file is gone, cut
  // or of another shape, and once more as it moves over to a new one that fits.
  virtual Result<> follow() { return {}; }
};

// A GPU can read only memory that can be pinned, and that stays the same.
enum class Reader { cpu, gpu };

class Receiver : public Stream {
 public:
  // What the other end has made, if it is there yet and has a file.
  static Result<FrameShape> shape_at(const Endpoint& endpoint);
  static Result<std::unique_ptr<Receiver>> open(const Endpoint& endpoint, FrameShape shape,
                                                PacketCounts& counts, Reader reader = Reader::cpu);

  // Asked after a frame is read: whether the stream still has the shape that it was opened with.
  virtual bool intact() const { return true; }

  // Where frames appear.
  virtual Ring ring() const = 0;
  // Moves what has come into the ring. Frames up to `last` are of no more use.
  virtual void receive(std::optional<FrameNumber> /*last*/) {}
};

// What fits an Ethernet frame of 1,500 bytes, over IPv6 too.
inline constexpr int kDefaultPacketBytes = 1452;

class Sender : public Stream {
 public:
  static Result<std::unique_ptr<Sender>> open(const Endpoint& endpoint, FrameShape shape,
                                              int packet_bytes = kDefaultPacketBytes);

  // `values` is the whole frame, of which `rows` are sent. A frame's rows go in order, from 0.
  // Fails if they are known to have gone nowhere.
  virtual bool send(FrameNumber frame, const void* values, Range rows, Origin origin) = 0;
};

}  // namespace davit::rtc
