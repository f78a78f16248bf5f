#pragma once

#include "common/mutex.h"
#include "fpga/drivers/xrt/release.h"
#include "fpga/drivers/xrt/shells.h"

namespace davit::fpga {

// AMD's cards under the xocl kernel driver. It reads sysfs itself, and leaves every call into XRT
// to the program `helper`, since those can crash or hang.
class XrtDriver : public Driver {
 public:
  struct Places {
    Path helper;
    Path scratch;  // A folder of root's own.
    Path sysfs = "/sys";
    Path dev = "/dev";
    std::string xbmgmt = "xbmgmt";
    Path shell_packages = "/lib/firmware/xilinx";
  };
  explicit XrtDriver(Places places) : places_(std::move(places)) {}

  std::vector<PciAddress> discover() override;
  Result<Reading> read(const PciAddress& card) override;
  Result<> load(const PciAddress& card, const Path& image, Wipe wipe, Instant deadline) override;
  Result<> reset(const PciAddress& card, Instant deadline) override;
  Result<std::string> last_trip(const PciAddress& card) override;
  Duration trip_delay(const PciAddress& card) override;
  bool numbers_downwards(const PciAddress& card) override;
  Result<> load_second_stage(const PciAddress& card, Instant deadline) override;
  Result<> flash(const PciAddress& card, const std::string& shell, Instant deadline) override;

 private:
  xocl::CardShells shells_of(const PciAddress& card, xocl::Function management) const;
  xocl::CardShells shells_of(const PciAddress& card) const;
  Result<Path> folder_of(const PciAddress& card) const;
  Result<> check_library();
  Result<> run_helper(const Strings& arguments, Instant deadline);
  // Until the driver has brought the card back, as it must after a reset or a second stage.
  Result<> await_online(const PciAddress& card, Instant deadline);

  Places places_;
  Mutex mutex_;
  Result<XrtRelease> library_ DAVIT_GUARDED_BY(mutex_);
  Instant next_library_check_ DAVIT_GUARDED_BY(mutex_);
};

}  // namespace davit::fpga
