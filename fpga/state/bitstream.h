// Where an image keeps its bitstream and its state map. The map is a section of an xclbin, or
// follows the data of a .bit, and so travels wherever the image does.
#pragma once

#include "fpga/formats/bit_file.h"
#include "fpga/formats/xclbin.h"

namespace davit::fpga {

// A .bit whose frames can be found, alone in its file or inside an xclbin.
struct Bitstream {
  ImageFile file;
  Extent place;
  BitFile bit;
  // Only for an xclbin: where its table of sections gives `place`, and the memory that it uses.
  std::optional<std::uint64_t> entry_at;
  std::vector<MemoryBank> banks;
};

Result<Bitstream> open_bitstream(const Path& image);

// None for an image without one. It is quick, and takes an image of any format.
Result<std::optional<Extent>> find_state_map(const ImageFile& file);
// Writes a copy of the image, with `map` in it.
Result<> attach_state_map(const Bitstream& source, std::string_view map, const Path& target);

// For an xclbin, writes all that comes before a new bitstream of `size` bytes, which goes behind
// the other sections so that none of them moves. Returns how many bytes that was.
Result<std::uint64_t> copy_container(const Bitstream& source, std::uint64_t size, const Fd& out);

}  // namespace davit::fpga
