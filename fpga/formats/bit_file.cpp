#include "fpga/formats/bit_file.h"

#include <endian.h>

#include <cctype>

#include "common/text.h"

namespace davit::fpga {
namespace {

constexpr std::string_view kBitMagic{"\x00\x09\x0f\xf0\x0f\xf0\x0f\xf0\x0f\xf0\x00\x00\x01", 13};

bool starts_with_digit(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) != 0;
}

// Fields 'a' to 'd' are texts with a length of two bytes. Field 'e' is the data, with one of four.
Result<BitFile> read_bit_header(const ImageFile& file, Extent place) {
  BitFile bit;
  std::uint64_t at = place.offset + kBitMagic.size();
  for (char key = 'a'; key <= 'd'; ++key) {
    const std::string head = TRY(file.read({at, 3}));
    if (head[0] != key) {
      return fail(ErrorKind::invalid, "damaged bitstream: its header lacks field '{}'", key);
    }
    const std::string field = TRY(file.read({at + 3, be16toh(from_bytes<std::uint16_t>(head, 1))}));
    at += 3 + field.size();
    const std::string text = printable(field.substr(0, field.find('\0')));
    if (key == 'a') {
      bit.design = text.substr(0, text.find(';'));
      bit.partial = contains(split(lowercase(text), ";"), "partial=true");
    }
    if (key == 'b') bit.part = text;
    if (key == 'c') bit.built = text;
    if (key == 'd') bit.built += " " + text;
  }
  const std::string head = TRY(file.read({at, 5}));
  if (head[0] != 'e' || plain_part(bit.part).empty()) {
    return fail(ErrorKind::invalid, "damaged bitstream: its header lacks the part or the length");
  }
  bit.data = {at + 5, be32toh(from_bytes<std::uint32_t>(head, 1))};
  if (bit.data.end() > place.end()) {
    return fail(ErrorKind::invalid, "truncated bitstream: it has {} of {} bytes; copy it again",
                place.size, bit.data.end() - place.offset);
  }
  return bit;
}

Result<> note_packet(BitFile& bit, const Packet& packet) {
  if (packet.target == Register::mfwr) bit.compressed = true;
  if (packet.target == Register::encrypted_length && packet.value != 0) bit.encrypted = true;
  if (packet.target == Register::idcode) {
    bit.idcodes.resize(std::max<std::size_t>(bit.idcodes.size(), packet.slr + 1));
    bit.idcodes[packet.slr] = packet.value;
  }
  if (packet.target != Register::crc) return {};
  ++bit.crc_checks;
  if (packet.value == packet.crc) return {};
  return fail(ErrorKind::invalid,
              "damaged bitstream: the CRC at byte {} is {:08x}, but the data gives {:08x}; copy "
              "it again",
              packet.payload.offset, packet.value, packet.crc);
}

}  // namespace

std::string plain_part(std::string_view part) {
  const Strings fields = split(lowercase(part), "- ");
  if (fields.empty()) return "";
  std::string plain = starts_with_digit(fields[0]) ? "xc" + fields[0] : fields[0];
  // A speed grade starts with a digit, or with the L of a low-power one.
  const bool package = fields.size() > 1 && !starts_with_digit(fields[1]) && fields[1].size() > 3;
  return package ? plain + fields[1] : plain;
}

std::optional<Family> family_of(std::string_view part) {
  const std::string plain = plain_part(part);
  // After xc, xa, xq or xqr.
  const std::string device = plain.substr(std::min<std::size_t>(plain.size(), 2));
  if (device.starts_with('7')) return Family::series7;
  if (device.empty() || starts_with_digit(device)) return std::nullopt;
  if (!device.starts_with("ku") && !device.starts_with("vu") && !device.starts_with("rku")) {
    return Family::ultrascale_plus;
  }
  const std::size_t suffix = device.find_first_not_of("0123456789", 3);
  return suffix != std::string::npos && device[suffix] == 'p' ? Family::ultrascale_plus
                                                              : Family::ultrascale;
}

bool is_bit_file(std::string_view first_bytes) { return first_bytes.starts_with(kBitMagic); }

Result<BitFile> read_bit_file(const ImageFile& file, Extent place) {
  if (!is_bit_file(TRY(file.read({place.offset, std::min(place.size, kBitMagic.size())})))) {
    return fail(ErrorKind::invalid, "not a .bit file");
  }
  BitFile bit = TRY(read_bit_header(file, place));
  if (!family_of(bit.part)) {
    const std::string start = TRY(file.read({bit.data.offset, std::min(bit.data.size, 1024UL)}));
    if (start.find("\xAA\x99") != std::string::npos) return bit;
    return fail(ErrorKind::invalid, "damaged bitstream: it has no sync word");
  }
  TRY(walk_packets(file, bit.data, [&](const Packet& packet) { return note_packet(bit, packet); }));
  return bit;
}

}  // namespace davit::fpga
