#include "sim/image_builder.h"

#include "common/model/names.h"
#include "sim/axlf.h"
#include "sim/card/designs.h"
#include "sim/device_tree.h"

namespace davit::sim {
namespace {

std::string memory_topology(const std::vector<SimulatedBank>& banks) {
  std::string section = bytes_of(static_cast<std::int32_t>(banks.size()));
  section.resize(offsetof(mem_topology, m_mem_data));
  for (const SimulatedBank& bank : banks) {
    mem_data row;
    zero(row);
    row.m_type = bank.name.starts_with("HBM")    ? MEM_HBM
                 : bank.name.starts_with("HOST") ? MEM_DRAM
                                                 : MEM_DDR4;
    row.m_used = bank.used ? 1 : 0;
    row.m_size = bank.size / 1024;
    row.m_base_address = bank.address;
    set_text(row.m_tag, bank.name);
    section += bytes_of(row);
  }
  return section;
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

std::string argument_connections(const std::vector<SimulatedBank>& banks) {
  constexpr std::int32_t kBuffers = 3;
  const auto bank = std::ranges::find_if(banks, &SimulatedBank::used) - banks.begin();
  std::string section = bytes_of(kBuffers);
  for (std::int32_t argument = 0; argument < kBuffers; ++argument) {
    section += bytes_of(connection{argument, 0, static_cast<std::int32_t>(bank)});
  }
  return section;
}

// The driver for a shell without a device tree refuses an image that sets no clocks.
std::string clock_topology() {
  std::string section = bytes_of(std::int16_t{2});
  for (const auto& [type, name] : {std::pair(CT_DATA, "DATA_CLK"), {CT_KERNEL, "KERNEL_CLK"}}) {
    clock_freq row;
    zero(row);
    row.m_freq_Mhz = 300;
    row.m_type = static_cast<std::uint8_t>(type);
    set_text(row.m_name, name);
    section += bytes_of(row);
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

std::string simulated_bitstream(const ImageRecipe& recipe) {
  std::string used;
  for (const SimulatedBank& bank : recipe.banks) used += bank.used ? '1' : '0';
  return with_bit_header(
      recipe.design, "xcsim",
      fmt::format("{}{}\n{}{}\n", kDesignLabel, recipe.design, kBanksLabel, used));
}

}  // namespace

Result<std::string> build_image(const ImageRecipe& recipe) {
  const std::string kernel = recipe.kernel.empty() ? recipe.design : recipe.kernel;
  TRY(check_name("kernel name", kernel));
  const std::string named = simulated_bitstream(recipe);
  std::vector<AxlfSection> sections{
      {BITSTREAM, recipe.bitstream.empty() ? named : recipe.bitstream},
      {MEM_TOPOLOGY, memory_topology(recipe.banks)},
      {IP_LAYOUT, kernel_layout(kernel)},
      {CONNECTIVITY, argument_connections(recipe.banks)},
      {EMBEDDED_METADATA, kernel_metadata(kernel)}};
  if (recipe.padding > 0) sections.push_back({USER_METADATA, std::string(recipe.padding, ' ')});
  if (const std::string interface(recipe.shell.interface_uuid); interface.empty()) {
    sections.push_back({CLOCK_FREQ_TOPOLOGY, clock_topology()});
  } else {
    sections.push_back({PARTITION_METADATA, build_device_tree({.interface_uuids = {interface}})});
  }
  const std::string uuid = uuid_from(
      fmt::format("{} {} {} {}", named, recipe.kernel, recipe.shell.name, recipe.padding));
  return build_axlf({std::string(recipe.shell.name), recipe.shell.timestamp,
                     recipe.uuid.empty() ? uuid : recipe.uuid},
                    sections);
}

}  // namespace davit::sim
