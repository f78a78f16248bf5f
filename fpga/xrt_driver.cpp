#include "fpga/xrt_driver.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "common/subprocess.h"

namespace davit::fpga {
namespace {

// A card's folder in sysfs. Many attributes exist only on some shells.
class Attributes {
 public:
  explicit Attributes(const Path& folder)
      : folder_(folder), subdevices_(expand_glob(folder / "*.*")) {}

  // In "xmc/xmc_power", the folder stands for any whose name begins with "xmc.".
  std::string text(const Path& name) const {
    if (!name.has_parent_path()) return std::string(trim(read_file(folder_ / name).value_or("")));
    const std::string prefix = (folder_ / name.parent_path()).native() + ".";
    for (const Path& subdevice : subdevices_) {
      if (!subdevice.native().starts_with(prefix)) continue;
      if (const auto found = read_file(subdevice / name.filename()))
        return std::string(trim(*found));
    }
    return "";
  }

  // 0 if there is none.
  std::uint64_t number(const Path& name) const {
    const std::string digits = text(name);
    const bool hex = digits.starts_with("0x");
    return parse_integer<std::uint64_t>(digits.substr(hex ? 2 : 0), hex ? 16 : 10).value_or(0);
  }

 private:
  Path folder_;
  std::vector<Path> subdevices_;
};

// A card without the sensor reads 0.
std::optional<double> sensor(std::uint64_t value, double per_unit) {
  return value == 0 ? std::nullopt : std::optional(static_cast<double>(value) / per_unit);
}

std::string loaded_uuid(const Attributes& attributes) {
  // Later drivers list "SLOT UUID" lines.
  for (const std::string& word : split(attributes.text("xclbinuuid"), " \n")) {
    if (word.size() == 36 && word.find_first_not_of("0-") != std::string::npos) {
      return printable(lowercase(word));
    }
  }
  return "";
}

std::string trouble_of(const Attributes& attributes, const Reading& reading) {
  if (attributes.number("dev_offline") != 0) return "the card is offline";
  if (attributes.number("ready") == 0) return "the card is not ready";
  if (reading.shell.name.empty()) return "the card reports no shell";
  if (reading.devices.empty()) return "the card has no device file";
  return "";
}

// The number by which xocl names a function's files in /dev/xfpga.
std::uint64_t instance_number(const PciAddress& card) {
  std::uint64_t instance = 0;
  const Strings fields = split(card.text(), ":.");
  for (const auto& [field, shift] : {std::pair(0, 16), {1, 8}, {2, 3}, {3, 0}}) {
    instance += parse_integer<std::uint64_t>(fields.at(field), 16).value_or(0) << shift;
  }
  return instance;
}

}  // namespace

std::vector<PciAddress> XrtDriver::discover() {
  std::vector<PciAddress> cards;
  for (const Path& link : list_folder(places_.sysfs / "bus/pci/drivers/xocl")) {
    const auto address = PciAddress::parse(link.filename().native());
    if (address && path_exists(link / "user_pf")) cards.push_back(*address);
  }
  return cards;
}

Result<Reading> XrtDriver::read(const PciAddress& card) {
  const Path folder = places_.sysfs / "bus/pci/drivers/xocl" / card.text();
  if (!path_exists(folder / "user_pf")) {
    return fail(ErrorKind::not_found, "the card has vanished from the PCI bus");
  }
  const Attributes attributes(folder);
  Reading reading{.shell = {printable(attributes.text("rom/VBNV")),
                            split(printable(lowercase(attributes.text("interface_uuids"))), " ")},
                  .devices = device_files(card, folder),
                  .uuid = loaded_uuid(attributes),
                  .sensors = {sensor(attributes.number("xmc/xmc_fpga_temp"), 1),
                              sensor(attributes.number("xmc/xmc_power"), 1e6)}};
  reading.trouble = trouble_of(attributes, reading);
  const std::uint64_t trip = attributes.number("firewall/detected_status");
  reading.needs_reset = reading.trouble.empty() && trip != 0;
  if (reading.needs_reset) {
    reading.trouble = fmt::format("the card's firewall has tripped, with status {:#x}", trip);
  }
  return reading;
}

std::vector<DeviceFile> XrtDriver::device_files(const PciAddress& card, const Path& folder) const {
  std::vector<Path> paths;
  for (const char* kind : {"drm/renderD*", "drm/card*"}) {
    for (const Path& entry : expand_glob(folder / kind)) {
      paths.push_back(places_.dev / "dri" / entry.filename());
    }
  }
  const auto subdevices =
      expand_glob(places_.dev / fmt::format("xfpga/*.u{}.*", instance_number(card)));
  paths.insert(paths.end(), subdevices.begin(), subdevices.end());

  std::vector<DeviceFile> devices;
  for (const Path& path : paths) {
    struct stat status{};
    if (::lstat(path.c_str(), &status) == 0 && S_ISCHR(status.st_mode)) {
      devices.push_back({path, major(status.st_rdev), minor(status.st_rdev)});
    }
  }
  return devices;
}

Result<> XrtDriver::load(const PciAddress& card, const Path& image, Wipe wipe, Instant deadline) {
  return run_helper({wipe == Wipe::yes ? "load-and-wipe" : "load", card.text(), image}, deadline);
}

Result<> XrtDriver::reset(const PciAddress& card, Instant deadline) {
  return run_helper({"reset", card.text()}, deadline);
}

Result<> XrtDriver::flash(const PciAddress& card, const std::string& shell, Instant deadline) {
  const std::string slot = card.text().substr(0, card.text().rfind('.'));
  const auto markers = expand_glob(places_.sysfs / "bus/pci/devices" / (slot + ".*") / "mgmt_pf");
  if (markers.empty()) return fail("the card's management function is not visible on this host");
  const Finished finished =
      TRY(run_command({{places_.xbmgmt, "program", "--base", "--image", shell, "--device",
                        markers[0].parent_path().filename(), "--force"}},
                      deadline));
  if (finished.status == 0) return {};
  const Strings lines = split(finished.out + "\n" + finished.err, "\n");
  return fail("xbmgmt exited with {}: {}", finished.status,
              lines.empty() ? "no message" : printable(lines.back()));
}

Result<> XrtDriver::run_helper(Strings arguments, Instant deadline) const {
  arguments.insert(arguments.begin(), {places_.helper, places_.scratch});
  const Finished finished = TRY(run_command({arguments}, deadline));
  if (finished.status == 0) return {};
  if (finished.status > 128) return fail("XRT crashed with signal {}", finished.status - 128);
  // XRT's own messages come first. The helper's verdict is the last line.
  const Strings lines = split(finished.err, "\n");
  return fail("{}", lines.empty() ? "XRT failed without a message" : printable(lines.back()));
}

}  // namespace davit::fpga
