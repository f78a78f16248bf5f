#pragma once

#include "common/os/files.h"
#include "sim/alveo/boards.h"

namespace davit::sim::alveo {

// Runs a card from power-on until QEMU has gone. Its files are in `folder`:
//   pf0, pf1       the sockets of its management and user functions
//   cable          the address of its JTAG cable, written once it is ready for QEMU
//   log            a line for each boot, stage, load, reset, trip, flash and satellite
//   fault          what ails it now: load-fails, overheats, flash-fails, or trips (once)
//   memory, flash  which outlast a power cycle, as does the version in `satellite`
Result<> run_card(const Board& board, const Path& folder);

}  // namespace davit::sim::alveo
