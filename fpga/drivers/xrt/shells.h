#pragma once

#include "fpga/drivers/xrt/sysfs.h"
#include "fpga/formats/xclbin.h"

namespace davit::fpga::xocl {

// Changes one card's shell through xbmgmt. A shell is in the card's flash, or has two stages: a
// base in the flash, and a second stage that is loaded after each boot and gives it its name.
class CardShells {
 public:
  struct Places {
    std::string xbmgmt;
    Path packages;  // Where the shells are installed.
    Path choices;   // The file that remembers which second stages the card was given.
  };
  CardShells(Function management, Places places);

  // For the base that runs now: the one chosen last first, and then the newest.
  std::vector<Shell> second_stages() const;
  bool runs_only_its_base() const;

  Result<> load_second_stage(Instant deadline) const;
  Result<> change_to(const std::string& shell, Instant deadline) const;

 private:
  const ShellPackage* package_named(const std::string& name) const;
  const ShellPackage* base_of(const ShellPackage& second_stage) const;
  bool fits_running_base(const ShellPackage& package) const;
  Strings choices() const;
  Result<> change_second_stage(const ShellPackage& wanted, Instant deadline) const;
  Result<> write_flash(const std::string& shell, Instant deadline) const;
  Result<> xbmgmt_program(Strings arguments, Instant deadline) const;

  Function management_;
  Places places_;
  std::vector<ShellPackage> installed_;
  std::string base_interface_;
};

}  // namespace davit::fpga::xocl
