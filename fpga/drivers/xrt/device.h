// All of Davit's calls into XRT, each of which every release from 2.13 to 2.25 exports. Only the
// helpers link this.
#pragma once

#include <xrt/xrt_device.h>

#include "fpga/drivers/xrt/release.h"
#include "fpga/drivers/xrt/sysfs.h"
#include "fpga/memory_bank.h"

namespace davit::fpga {

// That of the library in this process.
XrtRelease linked_xrt_release();

// Its methods pass XRT's exceptions on, where they have nothing to add.
class XrtDevice {
 public:
  // `scratch` is a folder of root's own.
  static Result<XrtDevice> open(const std::string& bdf, const Path& scratch);

  std::string loaded_uuid() const { return device_.get_xclbin_uuid().to_string(); }
  // Programs the card even if it claims this image's UUID. Fails with `conflict` if it is in use.
  Result<> load(const Path& image);
  // Zeroes the banks that the loaded image uses. No buffer may be in them.
  Result<> wipe(const MemoryTopology& topology);
  // Returns when the card is back.
  Result<> reset();

  // These reach past whoever has a buffer there.
  Result<> read_memory(std::uint64_t address, std::span<char> bytes);
  Result<> write_memory(std::uint64_t address, std::string_view bytes);

 private:
  explicit XrtDevice(const std::string& bdf)
      : device_(bdf), sysfs_(Path("/sys/bus/pci/devices") / bdf) {}
  Result<> wipe_bank(const MemoryBank& bank, std::uint64_t size);

  xrt::device device_;
  xocl::Function sysfs_;
};

}  // namespace davit::fpga
