#pragma once

#include <unistd.h>

#include <cstdlib>

#include "common/files.h"

namespace davit::fpga {

// XRT loads its plugins from $XILINX_XRT/lib, a layout that Debian's package does not have.
inline Result<> point_at_xrt(const Path& scratch) {
  if (std::getenv("XILINX_XRT") != nullptr) return {};
  const Path libraries = DAVIT_XRT_LIBRARY_DIR;
  Path root = libraries.parent_path();
  if (libraries.filename() != "lib") {
    root = scratch / "xrt";
    TRY(make_folder(root));
    if (::symlink(libraries.c_str(), (root / "lib").c_str()) != 0 && errno != EEXIST) {
      return fail_errno("cannot create {}/lib", root.native());
    }
  }
  ::setenv("XILINX_XRT", root.c_str(), 1);
  return {};
}

}  // namespace davit::fpga
