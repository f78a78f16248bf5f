#pragma once

#include <bit>

#include "rtc/io/stream.h"

namespace davit::rtc {

// Values follow it. The layout is public: see docs/rtc-formats.md.
struct PacketHeader {
  static constexpr std::uint32_t kMagic = 0x54525644;  // "DVRT"
  static constexpr std::uint8_t kVersion = 1;

  std::uint32_t magic = kMagic;
  std::uint8_t version = kVersion;
  std::uint8_t value_bytes = 0;
  std::uint16_t flags = 0;
  std::uint64_t frame = 0;
  std::uint32_t first = 0;  // The place in the frame of the packet's first value.
  std::uint32_t total = 0;  // Values in the frame.
  std::uint64_t origin = 0;
};
static_assert(sizeof(PacketHeader) == 32 && std::endian::native == std::endian::little);

inline constexpr int kLargestPacket = 65507;

// Puts packets, which may come in any order and any number of times, into a ring.
class Assembler {
 public:
  Assembler(Ring ring, PacketCounts& counts);
  void accept(std::span<const std::byte> packet, std::optional<FrameNumber> last, Nanoseconds time);

 private:
  struct Slot {
    std::optional<FrameNumber> frame;
    std::vector<std::uint64_t> present;  // A bit for each value.
    std::size_t whole_words = 0;
  };
  bool well_formed(const PacketHeader& header, std::size_t bytes) const;

  Ring ring_;
  PacketCounts& counts_;
  std::array<Slot, Ring::kSlots> slots_;
};

Result<Endpoint> free_loopback_port();

Result<std::unique_ptr<Receiver>> open_udp_receiver(const Endpoint& endpoint, FrameShape shape,
                                                    PacketCounts& counts);
Result<std::unique_ptr<Sender>> open_udp_sender(const Endpoint& endpoint, FrameShape shape,
                                                int packet_bytes);

}  // namespace davit::rtc
