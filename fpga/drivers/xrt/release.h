// Whether the XRT library that Davit's helpers load can work with the kernel's driver.
#pragma once

#include <compare>

#include "common/clock.h"
#include "common/os/files.h"

namespace davit::fpga {

struct XrtRelease {
  int major_number = 0;  // 0 if it is not known.
  int minor_number = 0;

  // From the start of "2.25.00".
  static XrtRelease parse(std::string_view text);
  std::string text() const { return fmt::format("{}.{}", major_number, minor_number); }
  std::strong_ordering operator<=>(const XrtRelease&) const = default;
};

// Runs davit-xrt without touching a card. It fails if a library or a symbol is missing.
Result<XrtRelease> library_release(const Path& helper, Instant deadline);
XrtRelease driver_release(const Path& sysfs);
// Fails if no call could work between the two.
Result<> check_releases(XrtRelease library, XrtRelease driver);

}  // namespace davit::fpga
