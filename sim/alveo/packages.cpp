#include "sim/alveo/packages.h"

#include <endian.h>

#include "sim/alveo/board_controller.h"
#include "sim/alveo/flash.h"
#include "sim/axlf.h"
#include "sim/device_tree.h"
#include "sim/fpga/counter_image.h"

namespace davit::sim::alveo {
namespace {

constexpr std::uint32_t kManagement = 0;
constexpr std::uint32_t kUser = 1;

std::string shell_data(const std::string& name) {
  std::string data = fmt::format("{}{}\n", kShellLabel, name);
  data.resize(2048, '.');  // The driver refuses a second stage of under 1024 bytes.
  return data;
}

// A line of Intel HEX.
std::string hex_record(char type, std::uint32_t address, std::string_view data) {
  std::string record{static_cast<char>(data.size()), static_cast<char>(address >> 8),
                     static_cast<char>(address), type};
  record += data;
  int sum = 0;
  for (const char byte : record) sum += byte;
  record += static_cast<char>(-sum);
  std::string line = ":";
  for (const char byte : record) line += fmt::format("{:02X}", static_cast<unsigned char>(byte));
  return line + "\n";
}

std::string flash_section(const std::string& shell) {
  const std::string data = shell_data(shell);
  std::string text = hex_record(4, 0, bytes_of(htobe16(kShellInFlash >> 16)));
  for (std::uint32_t at = 0; at < data.size(); at += 16) {
    text += hex_record(0, kShellInFlash + at, data.substr(at, 16));
  }
  text += hex_record(1, 0, "");
  mcs header;
  zero(header);
  header.m_count = 1;
  header.m_chunk[0].m_type = MCS_PRIMARY;
  header.m_chunk[0].m_offset = sizeof header;
  header.m_chunk[0].m_size = text.size();
  return bytes_of(header) + text;
}

// In TI-TXT, the format of the controller's maker.
std::string satellite_section(const Board& board) {
  constexpr std::size_t kBytesALine = 16;
  const std::string image = fmt::format("{}{}\n", kSatelliteLabel, kSatelliteVersion);
  std::string text = "@0000";
  for (std::size_t i = 0; i < image.size(); ++i) {
    text += fmt::format("{}{:02X}", i % kBytesALine == 0 ? '\n' : ' ',
                        static_cast<unsigned char>(image[i]));
  }
  text += "\nq\n";
  bmc header;
  zero(header);
  header.m_offset = sizeof header;
  header.m_size = text.size();
  set_text(header.m_image_name, "satellite");
  set_text(header.m_device_name, board.name);
  set_text(header.m_version, kSatelliteVersion);
  return bytes_of(header) + text;
}

std::vector<Endpoint> base_endpoints() {
  return {{"card_flash_program", "axi_quad_spi", kManagement, offset::kFlash},
          {"fpga_configuration", "axi_hwicap", kManagement, offset::kIcap},
          {"mailbox_mgmt", "mailbox", kManagement, offset::kManagementMailbox, 0x30},
          {"mailbox_user", "mailbox", kUser, offset::kUserMailbox, 0x30},
          {"firewall_blp_ctrl_mgmt", "axi_firewall", kManagement, offset::kFirewalls[0]},
          {"firewall_blp_ctrl_user", "axi_firewall", kManagement, offset::kFirewalls[1]},
          {"cmc_regmap", "axi_bram_ctrl", kManagement, offset::kController, 0x2000},
          {"cmc_reset", "axi_gpio", kManagement, offset::kControllerReset},
          {"cmc_mutex", "axi_gpio", kManagement, offset::kControllerMutex},
          {"cmc_firmware_mem", "axi_bram_ctrl", kManagement, offset::kControllerMemory, 0x20000}};
}

// Those of the second stage, on a board that has two.
std::vector<Endpoint> upper_endpoints(const Board& board) {
  return {{"pr_isolate_ulp", "axi_gpio", kManagement, offset::kUserGate},
          {"ddr_mem_calib", "axi_gpio", kManagement, offset::kCalibration},
          {"firewall_ctrl_user", "axi_firewall", kManagement, offset::kFirewalls[2]},
          {"firewall_data_h2c", "axi_firewall", kManagement, offset::kFirewalls[3]},
          {"remap_data_c2h", "address_translator", kUser, offset::kTranslator},
          board.has_dma ? Endpoint{"xdma", "xdma", kUser, 0, 0x10000, 2}
                        : Endpoint{"kdma_ctrl", "shell_utils_kdma", kUser, offset::kCopier}};
}

Result<> write_file(const Path& file, const std::string& bytes) {
  TRY(make_folder(file.parent_path()));
  return replace_file(file, bytes);
}

Result<> write_package(const Path& file, const std::string& shell, std::uint64_t timestamp,
                       const std::vector<AxlfSection>& sections) {
  return write_file(file, TRY(build_axlf({shell, timestamp, logic_uuid(shell)}, sections)));
}

Result<> install_for_driver(const Board& board, const BoardShell& shell, const Path& folder) {
  const std::string& base = shell.in_flash();
  std::vector<AxlfSection> sections{{FIRMWARE, std::string(64, '\0')},
                                    {MCS, flash_section(base)},
                                    {BMC, satellite_section(board)}};
  if (!board.has_tree()) {
    const Path file = fmt::format("10ee-{:04x}-000e-{:016x}.dsabin", board.device, shell.timestamp);
    return write_package(folder / file, base, shell.timestamp, sections);
  }
  const auto file_of = [&](const std::string& name) {
    return folder / logic_uuid(name) / "partition.xsabin";
  };
  Partition first{logic_uuid(base), {interface_uuid(base)}, base_endpoints()};
  if (board.has_two_stages()) {
    first.endpoints.push_back({"pr_isolate_plp", "axi_gpio", kManagement, offset::kShellGate});
    const Partition second{logic_uuid(shell.name),
                           {interface_uuid(base), interface_uuid(shell.name)},
                           upper_endpoints(board)};
    TRY(write_package(file_of(shell.name), shell.name, 0,
                      {{BITSTREAM, with_bit_header(shell.name, "xcsim", shell_data(shell.name))},
                       {PARTITION_METADATA, build_device_tree(second)}}));
  } else {
    std::ranges::copy(upper_endpoints(board), std::back_inserter(first.endpoints));
  }
  sections.push_back({PARTITION_METADATA, build_device_tree(first)});
  return write_package(file_of(base), base, 0, sections);
}

}  // namespace

Result<> install_shells(const Board& board, const Path& root) {
  const std::string all(board.bank_count, '1');
  const std::string host = "1" + std::string(board.bank_count - 1, '0') + "1";
  for (const BoardShell& shell : board.shells) {
    TRY(install_for_driver(board, shell, root / "usr/lib/firmware/xilinx"));
    const Path tests = root / "opt/xilinx/firmware" / board.name / "gen3x16" / shell.name / "test";
    TRY(write_image(board, shell, "verify", "1", tests / "verify.xclbin"));
    TRY(write_image(board, shell, "verify", all, tests / "bandwidth.xclbin"));
    if (board.has_tree())
      TRY(write_image(board, shell, "verify", host, tests / "hostmemory.xclbin"));
  }
  return {};
}

Result<> write_image(const Board& board, const BoardShell& shell, const std::string& design,
                     std::string_view used, const Path& file) {
  const std::string interface = board.has_tree() ? interface_uuid(shell.name) : "";
  const ImageRecipe recipe{.design = design,
                           .shell = {shell.platform, shell.timestamp, interface},
                           .banks = board.banks(used)};
  if (design != "counter") return write_file(file, TRY(build_image(recipe)));
  return write_counter_image(recipe, Path(file).replace_extension("inputs"), file);
}

}  // namespace davit::sim::alveo
