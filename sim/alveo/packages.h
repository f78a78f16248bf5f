#pragma once

#include "common/os/files.h"
#include "sim/alveo/boards.h"

namespace davit::sim::alveo {

// Writes below `root` what AMD's packages install for each of the board's shells: the files for
// the driver and xbmgmt in /lib/firmware/xilinx, and the test images in /opt/xilinx/firmware.
Result<> install_shells(const Board& board, const Path& root);

// An image for one of the board's shells, which uses the banks that have a 1 in `used`.
Result<> write_image(const Board& board, const BoardShell& shell, const std::string& design,
                     std::string_view used, const Path& file);

}  // namespace davit::sim::alveo
