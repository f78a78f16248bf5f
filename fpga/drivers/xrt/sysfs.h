// What xocl and xclmgmt show of a card.
#pragma once

#include "fpga/driver.h"

namespace davit::fpga::xocl {

// The folder of one PCI function. Many attributes exist only on some shells.
class Function {
 public:
  // An empty path stands for a function that this host does not see.
  explicit Function(Path folder = {});

  const Path& folder() const { return folder_; }
  // In "xmc/xmc_power", the folder stands for any whose name begins with "xmc.". Empty if there
  // is no such attribute, or if it cannot be read now.
  std::string text(const Path& name) const;
  Strings words(const Path& name) const;  // In lower case.
  // 0 if there is none.
  std::uint64_t number(const Path& name) const;
  bool has_subdevice(std::string_view kind) const;

 private:
  Path folder_;
  std::vector<Path> subdevices_;
};

Function management_of(const PciAddress& card, const Path& sysfs);

// All but what takes the shells' packages to tell.
Reading read_functions(const Function& user, const Function& management, const Path& dev);

// Whether any process has a compute unit open, which locks the card's image.
bool image_is_locked(const Function& user);
bool a_kernel_runs(const Function& user);

}  // namespace davit::fpga::xocl
