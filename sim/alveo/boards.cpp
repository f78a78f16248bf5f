#include "sim/alveo/boards.h"

#include "sim/axlf.h"

namespace davit::sim::alveo {
namespace {

constexpr std::uint64_t kHostMemoryAddress = 0x2000000000;
constexpr std::uint64_t kMostHostMemory = 1 << 30;

// The U200 has the sandbox's time stamps and memory, so that the sandbox's images load on it.
std::vector<Board> all_boards() {
  return {{.name = "u200",
           .device = 0x5000,
           .shells = {{"xilinx_u200_xdma_201830_2", "xilinx_u200_xdma_201830_2",
                       kStartingShell.timestamp},
                      {"xilinx_u200_xdma_201830_3", "xilinx_u200_xdma_201830_3",
                       kOtherShell.timestamp}},
           .bank_name = "bank{}",
           .bank_count = 4,
           .bank_size = kCardMemorySize / 4},
          {.name = "u55c",
           .device = 0x505c,
           .shells = {{"xilinx_u55c_gen3x16_xdma_base_3", "xilinx_u55c_gen3x16_xdma_3_202210_1"},
                      {"xilinx_u55c_gen3x16_xdma_base_2", "xilinx_u55c_gen3x16_xdma_2_202110_1"}},
           .bank_name = "HBM[{}]",
           .bank_count = 8,
           .bank_size = 4 << 20},
          {.name = "u250",
           .device = 0x5004,
           .shells = {{"xilinx_u250_gen3x16_xdma_shell_4_1",
                       "xilinx_u250_gen3x16_xdma_4_1_202210_1", 0, "xilinx_u250_gen3x16_base_4"},
                      {"xilinx_u250_gen3x16_xdma_shell_2_1",
                       "xilinx_u250_gen3x16_xdma_2_1_202010_1", 0, "xilinx_u250_gen3x16_base_4"},
                      {"xilinx_u250_gen3x16_xdma_shell_3_1",
                       "xilinx_u250_gen3x16_xdma_3_1_202020_1", 0, "xilinx_u250_gen3x16_base_3"}},
           .bank_name = "bank{}",
           .bank_count = 4,
           .bank_size = 8 << 20,
           .memory_address = 0x4000000000},
          {.name = "u50",
           .device = 0x506c,
           .shells = {{"xilinx_u50_gen3x16_nodma_base_2", "xilinx_u50_gen3x16_nodma_2_202210_1"},
                      {"xilinx_u50_gen3x16_nodma_base_1", "xilinx_u50_gen3x16_nodma_1_202110_1"}},
           .bank_name = "HBM[{}]",
           .bank_count = 4,
           .bank_size = 4 << 20,
           .has_dma = false}};
}

}  // namespace

std::vector<SimulatedBank> Board::banks(std::string_view used) const {
  std::vector<SimulatedBank> all;
  all.reserve(bank_count);
  for (unsigned i = 0; i < bank_count; ++i) {
    all.push_back(
        {fmt::format(fmt::runtime(bank_name), i), memory_address + (i * bank_size), bank_size});
  }
  if (has_tree()) all.push_back({"HOST[0]", kHostMemoryAddress, kMostHostMemory});
  for (std::size_t i = 0; i < all.size(); ++i) all[i].used = i < used.size() && used[i] == '1';
  // Without DMA, all data goes through the pool.
  if (!has_dma) all.back().used = true;
  return all;
}

Result<Board> find_board(std::string_view text) {
  const std::size_t colon = text.find(':');
  Strings names;
  for (Board& board : all_boards()) {
    names.push_back(board.name);
    if (board.name != text.substr(0, colon)) continue;
    if (colon == std::string_view::npos) return board;
    board.bank_size =
        std::uint64_t{parse_integer<std::uint16_t>(text.substr(colon + 1)).value_or(0)} << 20;
    if (board.bank_size > 0) return board;
  }
  return fail(R"(no board "{}"; choose from {}, and add :MIB for the size of its banks)", text,
              join(names, ", "));
}

std::string logic_uuid(const std::string& shell) { return uuid_from("logic " + shell); }
std::string interface_uuid(const std::string& shell) { return uuid_from("interface " + shell); }

}  // namespace davit::sim::alveo
