#pragma once

#include "fpga/state/frames.h"

namespace davit::fpga {

struct Slr {
  int name = 0;  // The digit in SLR0, SLR1...
  std::uint32_t idcode = 0;
  SlrGeometry geometry;
};

// What an administrator says about one board type. The settings stand for facts that Xilinx does
// not document, so nothing is captured until `self_test` has checked them on such a board.
struct Profile {
  std::string board;
  Family family = Family::series7;
  std::vector<Slr> slrs;  // In the order of configuration.

  bool jtag_over_pcie = false;
  bool partial_only = true;
  bool capture_by_ctl1 = false;  // Otherwise by the GCAPTURE command.
  bool invert_flip_flops = false;
  bool slr_by_name = false;  // Otherwise by the number that follows the name in a .ll file.
  bool block_ram = true;
  bool add_grestore = false;
  int read_pad_words = 0;  // Before the pad frame.
  int flush_frames = 1;

  std::string digest;  // Of the board, the settings and the geometry.
};

// Reads a profile, and the geometry file that it names.
Result<Profile> read_profile(const Path& file);

}  // namespace davit::fpga
