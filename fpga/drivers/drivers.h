#pragma once

#include <memory>

#include "fpga/driver.h"
#include "fpga/drivers/settings.h"

namespace davit::fpga {

struct DriverPlaces {
  Path scratch;  // A folder of root's own.
  Path sysfs = "/sys";
  Path dev = "/dev";
};

// One driver for all of a node's cards. Where two find the same card, it goes to the first of: a
// site's command, JTAG, aocl, DFL, `xrt`.
std::unique_ptr<Driver> route_drivers(const DriverSettings& settings, std::unique_ptr<Driver> xrt,
                                      const DriverPlaces& places);

}  // namespace davit::fpga
