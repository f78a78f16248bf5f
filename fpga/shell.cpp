#include "fpga/shell.h"

#include <cctype>

namespace davit::fpga {

std::string Shell::board() const {
  // Shells are named VENDOR_BOARD_NAME_VERSION, with colons in the oldest.
  const Strings fields = split(name, "_:");
  std::string board = lowercase(fields.size() > 1 ? fields[1] : name);
  std::erase_if(board, [](unsigned char c) { return std::isalnum(c) == 0; });
  // Slurm would take a type that starts with a digit for a count.
  if (board.empty() || std::isdigit(static_cast<unsigned char>(board[0])) != 0) {
    return "board" + board;
  }
  return board;
}

bool Shell::runs(const Platform& platform) const {
  if (!platform.interface_uuid.empty() && !interface_uuids.empty()) {
    return contains(interface_uuids, platform.interface_uuid);
  }
  return !name.empty() && name == platform.name;
}

}  // namespace davit::fpga
