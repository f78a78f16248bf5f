#include "fpga/formats/image_info.h"

#include <array>

#include "common/model/names.h"
#include "fpga/formats/image_size.h"
#include "fpga/formats/intel_images.h"

namespace davit::fpga {
namespace {

Result<ImageInfo> describe_xclbin(const Path& path) {
  const Xclbin xclbin = TRY(read_xclbin(path));
  return ImageInfo{.uuid = xclbin.uuid,
                   .platform = xclbin.platform,
                   .kernels = xclbin.kernels,
                   .xclbin = xclbin};
}

Result<ImageInfo> describe_bit(const ImageFile& file) {
  const BitFile bit = TRY(read_bit_file(file, file.whole()));
  // A bitstream carries no identity, so its content is one.
  return ImageInfo{.format = ImageFormat::bit,
                   .uuid = as_uuid(TRY(file.digest(bit.data))),
                   .platform = {plain_part(bit.part)},
                   .partial = bit.partial,
                   .bit = bit};
}

enum class Unknown { refused, opaque };

Result<ImageInfo> describe_image(const Path& path, const ImageFile& file, Unknown unknown) {
  const std::string start = TRY(file.read({0, std::min<std::uint64_t>(file.size(), 16)}));
  if (start.starts_with("xclbin2")) return describe_xclbin(path);
  if (is_bit_file(start)) return describe_bit(file);
  if (is_gbs(start)) return read_gbs(file);
  if (may_be_aocx(start)) return read_aocx(file);
  if (unknown == Unknown::opaque && !start.empty()) {
    return ImageInfo{.format = ImageFormat::opaque,
                     .uuid = as_uuid(TRY(file.digest(file.whole())))};
  }
  return fail(ErrorKind::invalid, "not an xclbin, bit, gbs or aocx file{}",
              start.empty() ? ": it is empty" : "");
}

Result<ImageInfo> open_and_describe(const Path& path, Unknown unknown) {
  const ImageFile file = TRY(ImageFile::open(path));
  TRY(check_image_size(file.size()));
  ImageInfo info = TRY(describe_image(path, file, unknown));
  info.size = file.size();
  return info;
}

}  // namespace

std::string_view format_name(ImageFormat format) {
  constexpr std::array<std::string_view, 5> kNames{"xclbin", "bit", "gbs", "aocx", "data"};
  return kNames.at(static_cast<std::size_t>(format));
}

Result<ImageInfo> read_image(const Path& path) { return open_and_describe(path, Unknown::refused); }

Result<ImageInfo> read_any_image(const Path& path) {
  return open_and_describe(path, Unknown::opaque);
}

Result<ImageInfo> read_image_named(const Path& path, const std::string& platform) {
  if (platform.empty()) return read_image(path);
  TRY(check_name("platform", platform));
  ImageInfo info = TRY(read_any_image(path));
  if (!info.platform.name.empty() && info.platform.name != platform) {
    return fail(ErrorKind::invalid, "the image was built for {}, not for {}", info.platform.name,
                platform);
  }
  info.platform.name = platform;
  return info;
}

}  // namespace davit::fpga
