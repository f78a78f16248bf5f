#include "sim/axlf.h"

#include <array>

#include "common/sha256.h"
#include "common/text.h"

namespace davit::sim {
namespace {

Result<std::array<unsigned char, 16>> uuid_bytes(const std::string& uuid) {
  std::string hex = uuid;
  std::erase(hex, '-');
  std::array<unsigned char, 16> bytes{};
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const auto byte =
        hex.size() == 32 ? parse_integer<unsigned char>(hex.substr(2 * i, 2), 16) : std::nullopt;
    if (!byte) return fail(ErrorKind::invalid, R"("{}" is not a UUID)", uuid);
    bytes.at(i) = *byte;
  }
  return bytes;
}

}  // namespace

Result<std::string> build_axlf(const AxlfHeader& header, const std::vector<AxlfSection>& sections) {
  constexpr std::size_t kTableAt = offsetof(axlf, m_sections);
  std::string image(kTableAt + (sections.size() * sizeof(axlf_section_header)), '\0');
  for (std::size_t i = 0; i < sections.size(); ++i) {
    image.resize((image.size() + 7) / 8 * 8);
    axlf_section_header entry;
    zero(entry);
    entry.m_sectionKind = sections[i].kind;
    entry.m_sectionOffset = image.size();
    entry.m_sectionSize = sections[i].content.size();
    image.replace(kTableAt + (i * sizeof entry), sizeof entry, bytes_of(entry));
    image += sections[i].content;
  }

  axlf top;
  zero(top);
  set_text(top.m_magic, "xclbin2");
  top.m_signature_length = -1;
  top.m_header.m_length = image.size();
  top.m_header.m_featureRomTimeStamp = header.timestamp;
  top.m_header.m_versionMajor = 2;
  top.m_header.m_versionMinor = 13;
  top.m_header.m_mode = static_cast<std::uint16_t>(header.mode);
  top.m_header.m_numSections = static_cast<std::uint32_t>(sections.size());
  set_text(top.m_header.m_platformVBNV, header.platform);
  std::ranges::copy(TRY(uuid_bytes(header.uuid)), top.m_header.uuid);
  return image.replace(0, kTableAt, bytes_of(top), 0, kTableAt);
}

std::string with_bit_header(std::string_view design, std::string_view part, std::string data) {
  std::string file("\x00\x09\x0f\xf0\x0f\xf0\x0f\xf0\x0f\xf0\x00\x00\x01", 13);
  const auto number = [&](std::size_t value, int bytes) {
    while (bytes-- > 0) file += static_cast<char>(value >> 8 * bytes);
  };
  char key = 'a';
  for (const std::string_view text : {design, part, {"2026/01/01"}, {"00:00:00"}}) {
    file += key++;
    number(text.size() + 1, 2);
    file.append(text) += '\0';
  }
  data.resize((data.size() + 3) / 4 * 4);
  file += key;
  number(data.size(), 4);
  return file + data;
}

std::string uuid_from(std::string_view text) {
  Sha256 hash;
  hash.add(text);
  return hash.finish().substr(0, 32);
}

}  // namespace davit::sim
