#include "sim/image_builder.h"

#include <xclbin.h>

#include <array>
#include <cstring>
#include <vector>

#include "common/names.h"
#include "common/sha256.h"
#include "common/text.h"
#include "sim/card/layout.h"

namespace davit::sim {
namespace {

constexpr std::uint64_t kKernelAddress = 0x1800000;

struct Section {
  axlf_section_kind kind;
  std::string content;
};

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Zeroed down to the padding, so that a recipe always gives the same bytes.
template <class T>
void zero(T& value) {
  std::memset(&value, 0, sizeof value);
}

template <class Field>
void set_text(Field& field, std::string_view text) {
  std::ranges::copy(text.substr(0, sizeof field - 1), std::begin(field));
}

std::string memory_topology() {
  mem_topology topology;
  zero(topology);
  topology.m_count = 1;
  mem_data& bank = topology.m_mem_data[0];
  bank.m_type = MEM_DDR4;
  bank.m_used = 1;
  bank.m_size = kCardMemorySize / 1024;
  set_text(bank.m_tag, "bank0");
  return bytes_of(topology);
}

std::string kernel_layout(const std::string& kernel) {
  ip_layout layout;
  zero(layout);
  layout.m_count = 1;
  layout.m_ip_data[0].m_type = IP_KERNEL;
  layout.m_ip_data[0].m_base_address = kKernelAddress;
  set_text(layout.m_ip_data[0].m_name, fmt::format("{0}:{0}_1", kernel));
  return bytes_of(layout);
}

std::string argument_connections() {
  constexpr std::int32_t kBuffers = 3;
  std::string section = bytes_of(kBuffers);
  for (std::int32_t argument = 0; argument < kBuffers; ++argument) {
    section += bytes_of(connection{argument, 0, 0});
  }
  return section;
}

std::string kernel_metadata(const std::string& kernel) {
  const auto argument = [](const char* name, int id, unsigned offset) {
    const bool buffer = offset != kRegisterN;
    return fmt::format(R"(<arg name="{}" id="{}" addressQualifier="{}" port="{}" size="{:#x}" )"
                       R"(offset="{:#x}" hostOffset="0x0" hostSize="{:#x}" type="{}"/>)",
                       name, id, buffer ? 1 : 0, buffer ? "M_AXI_GMEM" : "S_AXI_CONTROL",
                       buffer ? 8 : 4, offset, buffer ? 8 : 4, buffer ? "void*" : "int");
  };
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<project name="{0}"><platform vendor="davit" boardid="sim"><device name="fpga0">
<core name="OCL_REGION_0" target="bitstream" type="clc_region">
<kernel name="{0}" language="c" workGroupSize="1" hwControlProtocol="ap_ctrl_hs">
<port name="M_AXI_GMEM" mode="master" range="0xFFFFFFFF" dataWidth="32" portType="addressable"/>
<port name="S_AXI_CONTROL" mode="slave" range="0x1000" dataWidth="32" portType="addressable"/>
{1}
{2}
{3}
{4}
<instance name="{0}_1"><addrRemap base="{5:#x}" port="S_AXI_CONTROL"/></instance>
</kernel></core></device></platform></project>
)",
                     kernel, argument("a", 0, kRegisterA), argument("b", 1, kRegisterB),
                     argument("out", 2, kRegisterOut), argument("n", 3, kRegisterN),
                     kKernelAddress);
}

Result<std::array<unsigned char, 16>> uuid_bytes(const ImageRecipe& recipe) {
  std::string hex = recipe.uuid;
  std::erase(hex, '-');
  if (recipe.uuid.empty()) {
    Sha256 hash;
    hash.add(fmt::format("{} {} {} {}", recipe.design, recipe.kernel, recipe.shell.name,
                         recipe.padding));
    hex = hash.finish().substr(0, 32);
  }
  std::array<unsigned char, 16> bytes{};
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const auto byte =
        hex.size() == 32 ? parse_integer<unsigned char>(hex.substr(2 * i, 2), 16) : std::nullopt;
    if (!byte) return fail(ErrorKind::invalid, R"("{}" is not a UUID)", recipe.uuid);
    bytes.at(i) = *byte;
  }
  return bytes;
}

}  // namespace

Result<std::string> build_image(const ImageRecipe& recipe) {
  const std::string kernel = recipe.kernel.empty() ? recipe.design : recipe.kernel;
  TRY(check_name("kernel name", kernel));
  const std::string named = std::string(kBitstreamPrefix) + recipe.design;
  std::vector<Section> sections{{BITSTREAM, recipe.bitstream.empty() ? named : recipe.bitstream},
                                {MEM_TOPOLOGY, memory_topology()},
                                {IP_LAYOUT, kernel_layout(kernel)},
                                {CONNECTIVITY, argument_connections()},
                                {EMBEDDED_METADATA, kernel_metadata(kernel)}};
  if (recipe.padding > 0) sections.push_back({USER_METADATA, std::string(recipe.padding, ' ')});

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
  axlf_header& header = top.m_header;
  header.m_length = image.size();
  header.m_featureRomTimeStamp = recipe.shell.timestamp;
  header.m_versionMajor = 2;
  header.m_versionMinor = 13;
  header.m_numSections = static_cast<std::uint32_t>(sections.size());
  set_text(header.m_platformVBNV, recipe.shell.name);
  std::ranges::copy(TRY(uuid_bytes(recipe)), header.uuid);
  return image.replace(0, kTableAt, bytes_of(top), 0, kTableAt);
}

}  // namespace davit::sim
