#pragma once

#include "fpga/state/bitstream.h"
#include "fpga/state/profile.h"

namespace davit::fpga {

struct FrameId {
  int slr = 0;  // In the order of configuration.
  std::uint32_t address = 0;
  auto operator<=>(const FrameId&) const = default;
};

// Gives the bits under `mask` the values in `bits`.
struct FramePatch {
  FrameId frame;
  Words mask;
  Words bits;
  // The bits that are LUT RAM, which Vivado leaves out of a frame's check bits. Empty for none.
  Words lut_ram;
};

// A compressed bitstream stores equal frames once, so such a frame cannot be changed where it is,
// and is written again after the others. `always` does that to every frame.
enum class Append : bool { if_shared, always };

// Fails unless `source` writes all of `frames` before it starts the design.
Result<> check_patchable(const Bitstream& source, const Profile& profile,
                         const std::vector<FrameId>& frames);

// Writes a copy of `source`'s file to `target`, with the patches, their frames' check bits, and the
// CRCs and lengths to match.
Result<> patch_bitstream(const Bitstream& source, const Profile& profile,
                         const std::vector<FramePatch>& patches, const Path& target,
                         Append append = Append::if_shared);

}  // namespace davit::fpga
