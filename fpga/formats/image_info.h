#pragma once

#include <optional>

#include "fpga/formats/bit_file.h"
#include "fpga/formats/xclbin.h"
#include "fpga/shell.h"

namespace davit::fpga {

// An opaque image is of a format that Davit does not know, and only a site's command can load.
enum class ImageFormat { xclbin, bit, gbs, aocx, opaque };
// Also the usual extension of such a file.
std::string_view format_name(ImageFormat format);

struct ImageInfo {
  ImageFormat format = ImageFormat::xclbin;
  std::string uuid;  // What Driver::read reports once the image is loaded.
  Platform platform;
  Strings kernels;
  bool partial = false;  // It goes into a slot of a loaded image, and cannot be loaded alone.
  std::uint64_t size = 0;

  std::optional<Xclbin> xclbin;
  std::optional<BitFile> bit;
};

// Tells the format from the content, and checks all that the format allows, in bounded memory. It
// reads the whole of a .bit, and only the metadata of the others. A bad file fails with `invalid`
// and a message that leaves naming the file to the caller.
Result<ImageInfo> read_image(const Path& path);
// The same, but a file of an unknown format is opaque. Its UUID is the start of its digest.
Result<ImageInfo> read_any_image(const Path& path);
// For the platform that an administrator names, if any. The image must name no other.
Result<ImageInfo> read_image_named(const Path& path, const std::string& platform);

}  // namespace davit::fpga
