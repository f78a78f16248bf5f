#pragma once

#include <optional>

#include "fpga/formats/bit_file.h"
#include "fpga/shell.h"
#include "fpga/xclbin.h"

namespace davit::fpga {

enum class ImageFormat { xclbin, bit, gbs, aocx };
// Also the usual extension of such a file.
std::string_view format_name(ImageFormat format);

struct ImageInfo {
  ImageFormat format = ImageFormat::xclbin;
  std::string uuid;  // What Driver::read reports once the image is loaded.
  Platform platform;
  Strings kernels;
  bool partial = false;  // It goes into a slot of a loaded image, and cannot be loaded alone.
  std::uint64_t size = 0;

  std::vector<MemoryBank> banks;  // Of an xclbin.
  std::optional<BitFile> bit;
};

// Tells the format from the content, and checks all that the format allows, in bounded memory. It
// reads the whole of a .bit, and only the metadata of the others. A bad file fails with `invalid`
// and a message that leaves naming the file to the caller.
Result<ImageInfo> read_image(const Path& path);

}  // namespace davit::fpga
