// The packets that configure 7-series, UltraScale and UltraScale+ devices (UG470, UG570).
#pragma once

#include <vector>

#include "fpga/formats/image_file.h"

namespace davit::fpga {

using Words = std::vector<std::uint32_t>;

inline constexpr std::uint32_t kSyncWord = 0xAA995566;
inline constexpr std::uint32_t kNoOperation = 0x20000000;
inline constexpr std::uint32_t kDummyWord = 0xFFFFFFFF;
inline constexpr int kMostSlrs = 4;

enum class Register : std::uint32_t {
  crc = 0,
  far = 1,
  fdri = 2,
  fdro = 3,
  cmd = 4,
  ctl0 = 5,
  mask = 6,
  stat = 7,
  mfwr = 10,
  idcode = 12,
  ctl1 = 24,
  encrypted_length = 26,
  next_slr = 30,  // What is written here is the whole stream of the next SLR.
};

enum class Opcode : std::uint32_t {
  null = 0,
  wcfg = 1,
  rcfg = 4,
  start = 5,
  rcrc = 7,
  grestore = 10,
  gcapture = 12,
  desync = 13,
};

// Composes a stream of packets.
class PacketWriter {
 public:
  PacketWriter& sync();
  PacketWriter& idle(std::size_t count);
  PacketWriter& write(Register target, std::uint32_t value);
  PacketWriter& write(Register target, const Words& values);
  PacketWriter& command(Opcode opcode);
  PacketWriter& read(Register source, std::uint32_t count);
  // In the order of a .bit file.
  const std::string& bytes() const { return bytes_; }

 private:
  void header(std::uint32_t operation, Register target, std::uint32_t count);
  std::string bytes_;
};

std::string big_endian(const Words& words);
Words words_of(std::string_view big_endian_bytes);

// One write to a register, as found in a file.
struct Packet {
  int slr = 0;  // In the order of configuration, which starts at the master.
  Register target{};
  Extent payload;
  std::uint32_t value = 0;  // The payload's first word.
  std::uint32_t crc = 0;    // What the device has summed up before this packet.

  bool is(Opcode opcode) const { return target == Register::cmd && Opcode{value} == opcode; }
};

// Visits each write in `stream`, in bounded memory, and fails with `invalid` on what is no packet.
// The writes of a further SLR come before the packet that carries them. It stops at encrypted data.
Result<> walk_packets(const ImageFile& file, Extent stream,
                      const std::function<Result<>(const Packet&)>& visit);

}  // namespace davit::fpga
