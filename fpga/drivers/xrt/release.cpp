#include "fpga/drivers/xrt/release.h"

#include "fpga/drivers/vendors.h"

namespace davit::fpga {

XrtRelease XrtRelease::parse(std::string_view text) {
  const Strings numbers = split(text, "., \n");
  if (numbers.size() < 2) return {};
  return {parse_integer<int>(numbers[0]).value_or(0), parse_integer<int>(numbers[1]).value_or(0)};
}

Result<XrtRelease> library_release(const Path& helper, Instant deadline) {
  const Finished finished = TRY(run_command({{helper, "release"}}, deadline));
  if (finished.status != 0) return tool_failure(helper, finished);
  return XrtRelease::parse(finished.out);
}

XrtRelease driver_release(const Path& sysfs) {
  return XrtRelease::parse(read_file(sysfs / "bus/pci/drivers/xocl/module/version").value_or(""));
}

Result<> check_releases(XrtRelease library, XrtRelease driver) {
  constexpr XrtRelease kIoctlsRenumbered{2, 15};
  if (library == XrtRelease() || driver == XrtRelease() ||
      (library < kIoctlsRenumbered) == (driver < kIoctlsRenumbered)) {
    return {};
  }
  return fail("the library of XRT {} does not fit the driver of XRT {}", library.text(),
              driver.text());
}

}  // namespace davit::fpga
