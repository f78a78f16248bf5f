// Intel cards under Linux's Device Feature List drivers. They are read from sysfs, and programmed
// by OPAE's fpgaconf, which also sets the clocks that a .gbs asks for.

#include <fcntl.h>
#include <linux/fpga-dfl.h>
#include <linux/ioctl.h>
#include <sys/ioctl.h>

#include <array>

#include "fpga/drivers/vendors.h"

namespace davit::fpga {
namespace {

Path first_match(const Path& pattern) {
  const auto matches = expand_glob(pattern);
  return matches.empty() ? Path() : matches[0];
}

// Empty if there is no such file.
std::string first_line(const Path& file) {
  const std::string text = read_file(file).value_or("");
  return printable(trim(text.substr(0, text.find_first_of({"\n\0", 2}))));
}

bool is_nonzero(const std::string& number) {
  return number.find_first_not_of("0x-") != std::string::npos;
}

std::string dfl_board(const Path& function) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kBoards{{
      {"0x09c4", "pac-a10"},
      {"0x0b2b", "d5005"},
      {"0x0b30", "n3000"},
      {"0xbcce/0x138d", "d5005"},
      {"0xbcce/0x1770", "n6000"},
      {"0xbcce/0x1771", "n6001"},
      {"0xbcce/0x17d4", "c6100"},
  }};
  const std::string device = first_line(function / "device");
  const std::string identity = device + "/" + first_line(function / "subsystem_device");
  for (const auto& [prefix, name] : kBoards) {
    if (identity.starts_with(prefix)) return std::string(name);
  }
  return "dfl-" + device.substr(std::min<std::size_t>(2, device.size()));
}

// The FPGA's own hottest spot, and the board's power. The board's controller, where there is one,
// hangs some levels below the management engine.
Sensors dfl_sensors(const Path& engine) {
  Sensors sensors;
  const auto take = [](std::optional<double>& most, const Path& file, double per_unit) {
    // A sensor that is not fitted reads 0.
    const double value = parse_integer<int>(first_line(file)).value_or(0) / per_unit;
    if (value > most.value_or(0)) most = value;
  };
  for (const char* below : {".", "dfl*/*-hwmon.*", "dfl*/*/spi_master/*/*/*-hwmon.*"}) {
    for (const Path& input : expand_glob(engine / below / "hwmon/hwmon*/*_input")) {
      const std::string name = input.filename();
      const std::string label =
          first_line(input.parent_path() / (name.substr(0, name.find('_')) + "_label"));
      const bool on_die =
          label.empty() || (label.starts_with("FPGA") && label.find(" VR ") == std::string::npos);
      if (name.starts_with("temp") && on_die) take(sensors.celsius, input, 1e3);
      if (name == "power1_input") take(sensors.watts, input, 1e6);
    }
  }
  // Older kernels give the N6000's power in milliwatts. No card runs on less than a watt.
  if (sensors.watts && *sensors.watts < 1) *sensors.watts *= 1e3;
  return sensors;
}

class DflDriver : public Driver {
 public:
  DflDriver(ToolSettings tool, DriverPlaces places)
      : tool_(std::move(tool)), places_(std::move(places)) {}

  std::vector<PciAddress> discover() override {
    std::vector<PciAddress> cards;
    for (const Path& function : list_folder(places_.sysfs / "bus/pci/devices")) {
      const auto card = PciAddress::parse(function.filename().native());
      // Virtual functions have regions too, but no management engine.
      if (card && !part_of(*card, "dfl-fme.*").empty()) cards.push_back(*card);
    }
    return cards;
  }

  Result<Reading> read(const PciAddress& card) override {
    const Path engine = part_of(card, "dfl-fme.*");
    if (engine.empty()) return fail(ErrorKind::not_found, "the card has vanished from the PCI bus");
    Reading reading{.shell = {fmt::format("intel_{}_{}", dfl_board(function_of(card)),
                                          first_line(engine / "bitstream_id"))},
                    .management = find_devices({places_.dev / engine.filename()}),
                    .blind = true,  // All builds of one accelerator have its UUID.
                    .sensors = dfl_sensors(engine)};
    const std::string interface =
        as_uuid(first_line(first_match(engine / "dfl-fme-region.*/fpga_region/*/compat_id")));
    if (!interface.empty()) reading.shell.interface_uuids = {interface};
    const Path port = part_of(card, "dfl-port.*");
    if (!port.empty()) {
      reading.devices = find_devices({places_.dev / port.filename()});
      reading.uuid = as_uuid(first_line(port / "afu_id"));
      if (!is_nonzero(reading.uuid)) reading.uuid.clear();
    }
    reading.trouble = trouble_in(engine, port, reading);
    return reading;
  }

  Result<> load(const PciAddress& card, const Path& image, Wipe wipe, Instant deadline) override {
    const Reading before = TRY(read(card));
    const ImageInfo info = TRY(read_image_for(before.shell, ImageFormat::gbs, image));
    const Strings fields = split(card.text(), ":.");
    const Finished finished =
        TRY(run_tool(tool_,
                     {"--segment", "0x" + fields.at(0), "-B", "0x" + fields.at(1), "-D",
                      "0x" + fields.at(2), "-F", fields.at(3), image},
                     deadline));
    if (finished.status != 0) return tool_failure(tool_.program, finished);
    return wipe_if_asked(tool_, card, wipe, deadline);
  }

  // The kernel itself gives up on a reset after a millisecond.
  Result<> reset(const PciAddress& card, Instant /*deadline*/) override {
    const Path port = part_of(card, "dfl-port.*");
    if (port.empty()) return fail(ErrorKind::not_found, "the card has no port");
    const Fd device = TRY(open_file(places_.dev / port.filename(), O_RDWR));
    if (::ioctl(device.get(), DFL_FPGA_PORT_RESET) != 0) return fail_errno("cannot reset the port");
    return {};
  }

 private:
  Path function_of(const PciAddress& card) const {
    return places_.sysfs / "bus/pci/devices" / card.text();
  }
  Path part_of(const PciAddress& card, const char* pattern) const {
    return first_match(function_of(card) / "fpga_region/region*" / pattern);
  }

  // A port's errors are left out: they are its accelerator's, and the next load clears them.
  static std::string trouble_in(const Path& engine, const Path& port, const Reading& reading) {
    const std::string fatal = first_line(engine / "errors/catfatal_errors");
    if (is_nonzero(fatal)) return fmt::format("the card reports fatal errors {}", fatal);
    if (reading.shell.interface_uuids.empty()) return "the card's shell has no region to load";
    if (port.empty() || !path_exists(port / "afu_id")) {
      return "the card's accelerators are behind virtual functions, where the DFL driver cannot "
             "read them; give the card to a site's command";
    }
    return reading.devices.empty() ? "the card has no device file" : "";
  }

  ToolSettings tool_;
  DriverPlaces places_;
};

}  // namespace

std::unique_ptr<Driver> dfl_driver(const ToolSettings& settings, const DriverPlaces& places) {
  return std::make_unique<DflDriver>(settings, places);
}

}  // namespace davit::fpga
