#pragma once

#include "common/result.h"
#include "common/text.h"

namespace davit::fpga {

// It holds for a firmware's other files too.
inline Result<> check_image_size(std::uint64_t bytes) {
  constexpr std::uint64_t kLargestImage = 4ULL << 30;
  if (bytes <= kLargestImage) return {};
  return fail(ErrorKind::invalid, "an image may have at most {}", format_bytes(kLargestImage));
}

}  // namespace davit::fpga
