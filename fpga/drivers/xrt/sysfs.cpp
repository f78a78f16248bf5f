#include "fpga/drivers/xrt/sysfs.h"

#include <cmath>

#include "fpga/drivers/vendors.h"

namespace davit::fpga::xocl {
namespace {

std::uint64_t parse_number(std::string_view digits) {
  const bool hex = digits.starts_with("0x");
  return parse_integer<std::uint64_t>(digits.substr(hex ? 2 : 0), hex ? 16 : 10).value_or(0);
}

// A card without the sensor reads 0.
std::optional<double> sensor(std::uint64_t value, int power_of_ten) {
  if (value == 0) return std::nullopt;
  const double scale = std::pow(10, std::abs(power_of_ten));
  return power_of_ten < 0 ? static_cast<double>(value) / scale : static_cast<double>(value) * scale;
}

int parse_exponent(std::string_view text) { return parse_integer<std::int8_t>(text).value_or(0); }

// A Versal card's controller names its sensors itself, so the hottest one counts.
Sensors versal_sensors(const Function& user) {
  Sensors sensors;
  for (const std::string& line : split(user.text("hwmon_sdm/temp_sensors_raw"), "\n")) {
    // Label, value, mean, maximum, 1 if it is valid, and a power of ten.
    const Strings fields = split(line, ",");
    if (fields.size() != 6 || fields[4] != "1") continue;
    sensors.celsius =
        std::max(sensors.celsius, sensor(parse_number(fields[1]), parse_exponent(fields[5])));
  }
  for (const Path& label : expand_glob(user.folder() / "hwmon/hwmon*/power*_label")) {
    const std::string prefix = label.native().substr(0, label.native().rfind('_') + 1);
    const auto field = [&](const char* name) {
      return lowercase(trim(read_file(prefix + name).value_or("")));
    };
    if (field("label") != "total power") continue;
    sensors.watts = sensor(parse_number(field("input")), parse_exponent(field("unitm")));
  }
  return sensors;
}

// The user function has to ask the other, and both drivers then poll their mailbox for a second.
Sensors sensors_of(const Function& user, const Function& management) {
  if (user.has_subdevice("hwmon_sdm")) return versal_sensors(user);
  const Function& nearest = management.has_subdevice("xmc") ? management : user;
  return {sensor(nearest.number("xmc/xmc_fpga_temp"), 0),
          sensor(nearest.number("xmc/xmc_power"), -6)};
}

std::string loaded_uuid(const Function& user) {
  // Some releases list "SLOT UUID" lines.
  for (const std::string& word : user.words("xclbinuuid")) {
    if (word.size() == 36 && word.find_first_not_of("0-") != std::string::npos) return word;
  }
  return "";
}

// The number in the names of a function's files in /dev.
std::uint64_t instance_number(const Function& function) {
  std::uint64_t instance = 0;
  const Strings fields = split(function.folder().filename().native(), ":.");
  for (const auto& [field, shift] : {std::pair(0, 16), {1, 8}, {2, 3}, {3, 0}}) {
    instance += parse_integer<std::uint64_t>(fields.at(field), 16).value_or(0) << shift;
  }
  return instance;
}

// None while the card has no render node, as for most of a reset.
std::vector<DeviceFile> user_files(const Function& user, const Path& dev) {
  Strings patterns;
  for (const char* kind : {"drm/renderD*", "drm/card*"}) {
    for (const Path& entry : expand_glob(user.folder() / kind)) {
      patterns.push_back(dev / "dri" / entry.filename());
    }
    if (patterns.empty() || !path_exists(patterns[0])) return {};
  }
  patterns.push_back(dev / fmt::format("xfpga/*.u{}.*", instance_number(user)));
  return find_devices(patterns);
}

std::vector<DeviceFile> management_files(const Function& management, const Path& dev) {
  if (management.folder().empty()) return {};
  const std::uint64_t instance = instance_number(management);
  return find_devices(
      {dev / fmt::format("xclmgmt{}", instance), dev / fmt::format("xfpga/*.m{}.*", instance)});
}

// Whose doing it is shows only once no process has the card. The user function's copy of the
// firewall's status is no use: on older shells it outlasts every reset.
std::string cause_for_reset(const Function& user, const Function& management) {
  if (const std::uint64_t status = management.number("firewall/status"); status != 0) {
    return fmt::format("the card's firewall has tripped, with status {:#x}", status);
  }
  return user.number("device_bad_state") != 0 || a_kernel_runs(user) ? "a kernel has hung" : "";
}

}  // namespace

// A line ends with the unit's address, its control register, and how often it was used.
bool a_kernel_runs(const Function& user) {
  constexpr std::uint64_t kStarted = 1;
  constexpr std::uint64_t kDoneOrIdle = 2 | 4;
  return std::ranges::any_of(split(user.text("kds_custat_raw"), "\n"), [](const std::string& line) {
    const Strings fields = split(line, ",");
    return fields.size() >= 5 &&
           (parse_number(fields[fields.size() - 2]) & (kStarted | kDoneOrIdle)) == kStarted;
  });
}

Function::Function(Path folder) : folder_(std::move(folder)) {
  if (!folder_.empty()) subdevices_ = expand_glob(folder_ / "*.*");
}

std::string Function::text(const Path& name) const {
  if (folder_.empty()) return "";
  if (!name.has_parent_path()) return std::string(trim(read_file(folder_ / name).value_or("")));
  const std::string prefix = name.parent_path().native() + ".";
  for (const Path& subdevice : subdevices_) {
    if (!subdevice.filename().native().starts_with(prefix)) continue;
    if (const auto found = read_file(subdevice / name.filename())) return std::string(trim(*found));
  }
  return "";
}

Strings Function::words(const Path& name) const {
  Strings all = split(lowercase(text(name)), " \n");
  for (std::string& word : all) word = printable(word);
  return all;
}

std::uint64_t Function::number(const Path& name) const { return parse_number(text(name)); }

bool Function::has_subdevice(std::string_view kind) const {
  return std::ranges::any_of(subdevices_, [prefix = std::string(kind) + "."](const Path& folder) {
    return folder.filename().native().starts_with(prefix);
  });
}

Function management_of(const PciAddress& card, const Path& sysfs) {
  // It is nearly always the function before the user's.
  for (char number = '0'; number < '8'; ++number) {
    const Path folder =
        sysfs / "bus/pci/devices" / (card.text().substr(0, card.text().size() - 1) + number);
    if (path_exists(folder / "mgmt_pf")) return Function(folder);
  }
  return Function();
}

Reading read_functions(const Function& user, const Function& management, const Path& dev) {
  Reading reading{.devices = user_files(user, dev),
                  .management = management_files(management, dev),
                  .management_function = management.folder().filename()};
  // A reset first sets dev_offline, and then takes it away along with nearly all the rest.
  const std::string offline = user.text("dev_offline");
  if (offline.empty() ? user.text("ready").empty() : offline != "0") {
    reading.shell.name = printable(user.text("rom/VBNV"));
    reading.trouble = "the card is offline";
    reading.recovery = Recovery::wait;
    return reading;
  }
  reading.shell = {printable(user.text("rom/VBNV")), user.words("interface_uuids")};
  reading.uuid = loaded_uuid(user);
  reading.sensors = sensors_of(user, management);
  reading.host_memory = user.number("host_mem_size");
  // It passes through each of these on its way up.
  reading.recovery = Recovery::wait;
  if (user.number("ready") == 0) {
    reading.trouble = "the card is not ready";
  } else if (reading.shell.name.empty()) {
    reading.trouble = "the card reports no shell";
  } else if (reading.devices.empty()) {
    reading.trouble = "the card has no device file";
  } else {
    reading.trouble = cause_for_reset(user, management);
    reading.recovery = reading.trouble.empty() ? Recovery::none : Recovery::reset;
  }
  return reading;
}

bool image_is_locked(const Function& user) {
  const Strings words = split(user.text("kdsstat"), " \t\n");
  const auto label = std::ranges::find(words, "contexts:");
  return words.end() - label >= 2 && parse_number(label[1]) > 0;
}

}  // namespace davit::fpga::xocl
