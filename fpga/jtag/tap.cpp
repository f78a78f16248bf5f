#include "fpga/jtag/tap.h"

#include <array>

namespace davit::fpga {
namespace {

constexpr auto kMirrored = [] {
  std::array<char, 256> table{};
  for (int byte = 0; byte < 256; ++byte) {
    int mirrored = 0;
    for (int bit = 0; bit < 8; ++bit) mirrored |= (byte >> bit & 1) << (7 - bit);
    table[byte] = static_cast<char>(mirrored);
  }
  return table;
}();

void mirror_bits(std::span<char> bytes) {
  const char* table = kMirrored.data();
  char* const end = bytes.data() + bytes.size();
  for (char* at = bytes.data(); at != end; ++at) *at = table[static_cast<unsigned char>(*at)];
}

}  // namespace

void Tap::clock(bool tms, bool tdi) {
  if (queued_ % 8 == 0) {
    tms_ += '\0';
    tdi_ += '\0';
  }
  const int bit = 1 << queued_++ % 8;
  if (tms) tms_.back() = static_cast<char>(tms_.back() | bit);
  if (tdi) tdi_.back() = static_cast<char>(tdi_.back() | bit);
}

void Tap::reset() {
  for (int i = 0; i < 5; ++i) clock(true);
  clock(false);
}

void Tap::idle(std::size_t clocks) {
  for (std::size_t i = 0; i < clocks; ++i) clock(false);
}

void Tap::enter_shift(Chain chain) {
  clock(true);
  if (chain == Chain::instruction) clock(true);
  idle(2);
}

void Tap::put(Chain chain, std::uint64_t value, int bits) {
  enter_shift(chain);
  for (int i = 0; i < bits; ++i) clock(i == bits - 1, (value >> i & 1) != 0);
  clock(true);
  clock(false);
}

Result<std::uint64_t> Tap::exchange(Chain chain, std::uint64_t value, int bits) {
  put(chain, value, bits);
  const std::size_t first = queued_ - 2 - bits;
  const std::string tdo = TRY(flush());
  std::uint64_t result = 0;
  for (std::size_t i = 0, at = first; i < static_cast<std::size_t>(bits); ++i, ++at) {
    result |= static_cast<std::uint64_t>(tdo[at / 8] >> at % 8 & 1) << i;
  }
  return result;
}

void Tap::begin_bytes() {
  // Idling first puts the data on a byte boundary of the message.
  idle((8 - ((queued_ + 3) % 8)) % 8);
  enter_shift(Chain::data);
}

Result<std::string> Tap::shift_bytes(std::string_view bytes, Piece piece) {
  const std::size_t first = tdi_.size();
  tdi_ += bytes;
  mirror_bits(std::span(tdi_).subspan(first));
  tms_.resize(tdi_.size());
  queued_ += 8 * bytes.size();
  if (piece == Piece::last) {
    tms_.back() = '\x80';
    clock(true);
    clock(false);
  }
  std::string tdo = TRY(flush()).substr(first, bytes.size());
  mirror_bits(tdo);
  return tdo;
}

Result<std::string> Tap::flush() {
  return cable_.shift(std::exchange(tms_, {}), std::exchange(tdi_, {}), std::exchange(queued_, 0));
}

}  // namespace davit::fpga
