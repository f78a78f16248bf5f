#pragma once

#include "fpga/driver.h"

namespace davit::fpga {

struct AoclDevice {
  std::string name;           // acl0
  std::string physical_name;  // Also that of its file in /dev.
  std::string status;         // Passed, Failed or Uninitialized.
  std::optional<PciAddress> address;
  Sensors sensors;
};

// Reads what `aocl diagnose` prints, in the layout of release 17 or in the later one.
std::vector<AoclDevice> parse_aocl_diagnose(std::string_view text);

}  // namespace davit::fpga
