#include "fpga/drivers/unclaimed.h"

#include <array>
#include <map>

namespace davit::fpga {
namespace {

struct KnownFpga {
  std::string_view ids;  // "VENDOR DEVICE", or its start.
  std::string_view name;
  std::string_view need;  // When it has no kernel driver.
};

constexpr std::string_view kNeedsXrt =
    "install XRT's kernel modules for this kernel, and: modprobe -a xclmgmt xocl";
constexpr std::string_view kNeedsCommand =
    "give it to a [[drivers.command]] in agent.toml, and add its images with fw add --platform";
constexpr std::string_view kNeedsDfl = "modprobe dfl-pci, and enable [drivers.dfl] in agent.toml";
constexpr std::string_view kNeedsAocl =
    "enable [drivers.aocl] in agent.toml, or give it to a [[drivers.command]]";

// The first that matches counts.
constexpr std::array<KnownFpga, 16> kKnownFpgas{{
    {"0x10ee 0x50b4", "AMD Alveo V80", kNeedsCommand},
    {"0x10ee 0x50b5", "AMD Alveo V80", kNeedsCommand},
    {"0x10ee", "Xilinx device", kNeedsXrt},
    {"0x1d0f 0xf0", "AWS FPGA", kNeedsXrt},
    {"0x1d0f 0x1042", "AWS FPGA", kNeedsXrt},
    {"0x8086 0x09c4", "Intel PAC with Arria 10", kNeedsDfl},
    {"0x8086 0x0b2b", "Intel PAC D5005", kNeedsDfl},
    {"0x8086 0x0b30", "Intel PAC N3000", kNeedsDfl},
    {"0x8086 0xbcbd", "Intel FPGA", kNeedsDfl},
    {"0x8086 0xbcc0", "Intel FPGA", kNeedsDfl},
    {"0x8086 0xbcce", "Intel FPGA", kNeedsDfl},
    {"0x1c2c 0x100", "Silicom FPGA", kNeedsDfl},
    {"0x1172", "Altera device", kNeedsAocl},
    {"0x12ba", "BittWare FPGA", kNeedsAocl},
    {"0x1204", "Lattice device", kNeedsCommand},
    {"0x1b59", "Achronix FPGA", kNeedsCommand},
}};

// Without the function's number.
std::string slot_of(const std::string& address) { return address.substr(0, address.rfind('.')); }

std::string_view need_under(const std::string& driver, const KnownFpga& known) {
  if (driver.empty()) return known.need;
  if (driver == "xclmgmt") return "modprobe xocl, unless its user function is a guest's";
  if (driver == "dfl-pci") return "enable [drivers.dfl] in agent.toml";
  if (driver.starts_with("intel-fpga")) {
    return "change to Linux's dfl-pci and enable [drivers.dfl] in agent.toml, or give it to a "
           "[[drivers.command]]";
  }
  return driver.starts_with("acl") ? kNeedsAocl : kNeedsCommand;
}

}  // namespace

std::vector<UnclaimedFpga> unclaimed_fpgas(const Path& sysfs, const Strings& claimed) {
  std::map<std::string, UnclaimedFpga> by_slot;
  for (const Path& function : list_folder(sysfs / "bus/pci/devices")) {
    const auto attribute = [&](const char* name) {
      return std::string(trim(read_file(function / name).value_or("")));
    };
    const std::string ids = attribute("vendor") + " " + attribute("device");
    const auto* known = std::ranges::find_if(
        kKnownFpgas, [&](const KnownFpga& one) { return ids.starts_with(one.ids); });
    if (known == kKnownFpgas.end() || attribute("class").starts_with("0x06"))
      continue;  // A bridge.
    std::error_code ignored;
    const std::string driver =
        std::filesystem::read_symlink(function / "driver", ignored).filename();
    const std::string address = function.filename();
    by_slot.try_emplace(
        slot_of(address),
        UnclaimedFpga{driver.empty()
                          ? fmt::format("no driver has claimed the {} {}", known->name, address)
                          : fmt::format("the {} {} is under the kernel's {}, and not Davit's",
                                        known->name, address, driver),
                      std::string(need_under(driver, *known))});
  }
  for (const std::string& address : claimed) by_slot.erase(slot_of(address));
  // XRT's cards need no setting, so any that the agent lacks was left out on purpose.
  for (const Path& link : list_folder(sysfs / "bus/pci/drivers/xocl")) {
    by_slot.erase(slot_of(link.filename()));
  }
  std::vector<UnclaimedFpga> found;
  found.reserve(by_slot.size());
  for (const auto& [slot, fpga] : by_slot) found.push_back(fpga);
  return found;
}

}  // namespace davit::fpga
