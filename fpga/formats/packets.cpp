#include "fpga/formats/packets.h"

#include <endian.h>

#include <array>

namespace davit::fpga {
namespace {

constexpr std::uint32_t kReadOperation = 1;
constexpr std::uint32_t kWriteOperation = 2;
constexpr std::uint32_t kLongestType1 = 0x7FF;

// CRC-32C over a word's 32 bits and then its register's 5, low bits first.
constexpr std::uint32_t shift_crc(std::uint32_t crc, int bits) {
  for (int i = 0; i < bits; ++i) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0x82F63B78 : 0);
  return crc;
}

// The sum is linear, so each byte's share and the register's can be looked up side by side.
constexpr auto kCrcShares = [] {
  std::array<std::uint32_t, (4 * 256) + 32> shares{};
  for (std::uint32_t i = 0; i < 4 * 256; ++i) shares[i] = shift_crc(i % 256 << i / 256 * 8, 37);
  for (std::uint32_t i = 0; i < 32; ++i) shares[1024 + i] = shift_crc(i, 5);
  return shares;
}();

std::uint32_t add_to_crc(std::uint32_t crc, Register target, std::uint32_t word) {
  const std::uint32_t* shares = kCrcShares.data();
  const std::uint32_t mixed = crc ^ word;
  return shares[mixed & 255] ^ shares[256 + (mixed >> 8 & 255)] ^
         shares[512 + (mixed >> 16 & 255)] ^ shares[768 + (mixed >> 24)] ^
         shares[1024 + static_cast<std::uint32_t>(target)];
}

bool is_padding(std::uint32_t word) {
  constexpr std::uint32_t kBusWidthFirst = 0x000000BB;
  constexpr std::uint32_t kBusWidthSecond = 0x11220044;
  return word == kDummyWord || word == kNoOperation || word == 0 || word == kBusWidthFirst ||
         word == kBusWidthSecond;
}

class PacketWalker {
 public:
  PacketWalker(const ImageFile& file, Extent stream,
               const std::function<Result<>(const Packet&)>& visit)
      : file_(file), visit_(visit), at_(stream.offset), file_end_(stream.end()) {}

  // Words up to `end`, as the SLR numbered `slr` takes them.
  Result<> walk(int slr, std::uint64_t end) {
    bool synced = false;
    bool ever_synced = false;
    Register target{};
    while (at_ + 4 <= end && !encrypted_) {
      TRY(fill());
      const std::uint32_t word = take(slr);
      if (!synced) {
        synced = word == kSyncWord;
        ever_synced |= synced;
        if (!synced && !is_padding(word)) return stray(word);
        continue;
      }
      if (word == kNoOperation || word == kDummyWord || word == kSyncWord) continue;
      const std::uint32_t type = word >> 29;
      const bool reserved_bits = type == 1 && (word & 0x07FC1800) != 0;
      if ((type != 1 && type != 2) || reserved_bits || (word >> 27 & 3) != kWriteOperation) {
        return stray(word);
      }
      if (type == 1) target = Register{word >> 13 & 31};
      const std::uint64_t size = 4ULL * (word & (type == 1 ? kLongestType1 : 0x07FFFFFF));
      if (size > end - at_) return broken("a packet is longer than what is left");
      if (size == 0) continue;
      const Packet packet = TRY(take_payload(slr, target, size));
      TRY(visit_(packet));
      synced = !packet.is(Opcode::desync);
    }
    if (!ever_synced) return broken("it has no sync word");
    if (synced && !encrypted_) return broken("it ends before its closing command");
    return {};
  }

 private:
  Result<Packet> take_payload(int slr, Register target, std::uint64_t size) {
    Packet packet{slr, target, {at_, size}, 0, crcs_.at(slr)};
    if (target == Register::next_slr) {
      if (slr + 1 == kMostSlrs) return broken("it nests more SLRs than any device has");
      TRY(walk(slr + 1, packet.payload.end()));
      return packet;
    }
    std::uint32_t crc = packet.crc;
    while (at_ < packet.payload.end()) {
      if (next_ == buffer_end_) TRY(fill());
      const std::uint32_t word = take(slr);
      if (at_ == packet.payload.offset + 4) packet.value = word;
      crc = add_to_crc(crc, target, word);
    }
    crcs_.at(slr) = target == Register::crc || packet.is(Opcode::rcrc) ? 0 : crc;
    encrypted_ = target == Register::encrypted_length && packet.value != 0;
    return packet;
  }

  Result<> fill() {
    if (next_ != buffer_end_) return {};
    buffer_ = TRY(file_.read({at_, std::min<std::uint64_t>(1 << 18, (file_end_ - at_) / 4 * 4)}));
    next_ = buffer_.data();
    buffer_end_ = next_ + buffer_.size();
    return {};
  }

  std::uint32_t take(int slr) {
    std::uint32_t word = 0;
    std::memcpy(&word, next_, 4);
    word = be32toh(word);
    next_ += 4;
    at_ += 4;
    // To the SLRs before it, this word is payload.
    for (int i = 0; i < slr; ++i) crcs_[i] = add_to_crc(crcs_[i], Register::next_slr, word);
    return word;
  }

  Failure broken(std::string_view cause) const {
    return fail(ErrorKind::invalid, "damaged bitstream: {} (byte {}); copy it again", cause, at_);
  }
  Failure stray(std::uint32_t word) const {
    return broken(fmt::format("{:08x} is no configuration packet", word));
  }

  const ImageFile& file_;
  const std::function<Result<>(const Packet&)>& visit_;
  std::uint64_t at_;
  std::uint64_t file_end_;
  std::string buffer_;
  const char* next_ = nullptr;
  const char* buffer_end_ = nullptr;
  std::array<std::uint32_t, kMostSlrs> crcs_{};
  bool encrypted_ = false;
};

}  // namespace

std::string big_endian(const Words& words) {
  std::string bytes(4 * words.size(), '\0');
  char* next = bytes.data();
  for (const std::uint32_t word : words) {
    const std::uint32_t swapped = htobe32(word);
    std::memcpy(next, &swapped, 4);
    next += 4;
  }
  return bytes;
}

Words words_of(std::string_view big_endian_bytes) {
  Words words(big_endian_bytes.size() / 4);
  big_endian_bytes.copy(reinterpret_cast<char*>(words.data()), 4 * words.size());
  for (std::uint32_t& word : words) word = be32toh(word);
  return words;
}

PacketWriter& PacketWriter::sync() {
  bytes_ += big_endian({kDummyWord, kSyncWord, kNoOperation});
  return *this;
}

PacketWriter& PacketWriter::idle(std::size_t count) {
  bytes_ += big_endian(Words(count, kNoOperation));
  return *this;
}

PacketWriter& PacketWriter::write(Register target, std::uint32_t value) {
  return write(target, Words{value});
}

PacketWriter& PacketWriter::write(Register target, const Words& values) {
  header(kWriteOperation, target, static_cast<std::uint32_t>(values.size()));
  bytes_ += big_endian(values);
  return *this;
}

PacketWriter& PacketWriter::command(Opcode opcode) {
  return write(Register::cmd, static_cast<std::uint32_t>(opcode)).idle(1);
}

PacketWriter& PacketWriter::read(Register source, std::uint32_t count) {
  header(kReadOperation, source, count);
  return *this;
}

void PacketWriter::header(std::uint32_t operation, Register target, std::uint32_t count) {
  const std::uint32_t type1 = 1U << 29 | operation << 27 | static_cast<std::uint32_t>(target) << 13;
  bytes_ += count <= kLongestType1 ? big_endian({type1 | count})
                                   : big_endian({type1, 2U << 29 | operation << 27 | count});
}

Result<> walk_packets(const ImageFile& file, Extent stream,
                      const std::function<Result<>(const Packet&)>& visit) {
  return PacketWalker(file, stream, visit).walk(0, stream.end());
}

}  // namespace davit::fpga
