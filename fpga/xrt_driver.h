#pragma once

#include "fpga/driver.h"

namespace davit::fpga {

// Xilinx cards under the xocl kernel driver. It reads sysfs itself, and leaves every call into XRT
// to the program `helper`, since those can crash or hang.
class XrtDriver : public Driver {
 public:
  struct Places {
    Path helper;
    Path scratch;  // A folder of root's own.
    Path sysfs = "/sys";
    Path dev = "/dev";
    std::string xbmgmt = "/opt/xilinx/xrt/bin/xbmgmt";
  };
  explicit XrtDriver(Places places) : places_(std::move(places)) {}

  std::vector<PciAddress> discover() override;
  Result<Reading> read(const PciAddress& card) override;
  Result<> load(const PciAddress& card, const Path& image, Wipe wipe, Instant deadline) override;
  Result<> reset(const PciAddress& card, Instant deadline) override;
  Result<> flash(const PciAddress& card, const std::string& shell, Instant deadline) override;

 private:
  std::vector<DeviceFile> device_files(const PciAddress& card, const Path& folder) const;
  Result<> run_helper(Strings arguments, Instant deadline) const;
  Places places_;
};

}  // namespace davit::fpga
