// What vendors' tools, kernel drivers and cables say of a card.

#include <netinet/in.h>
#include <sys/socket.h>

#include <thread>

#include "fpga/drivers/aocl_output.h"
#include "fpga/drivers/vendors.h"
#include "fpga/drivers/xrt/driver.h"
#include "tests/fuzz/target.h"

namespace davit::fuzz {
namespace {

bool is_sound(const Result<fpga::Reading>& reading) {
  if (!accepted(reading)) return false;
  require_printable({reading->shell.name, reading->uuid, reading->trouble, reading->flashed});
  require_printable(reading->shell.interface_uuids);
  return !reading->shell.name.empty();
}

Strings aocl_seeds() {
  return {
      "------- acl0 -------\nPhys Dev Name  Status   Information\n"
      "acla10_ref0   Passed   Arria 10\n  PCIe dev_id = 2494, bus:slot.func = 02:00.00, Gen3\n"
      "  FPGA temperature = 44.5 degrees C.\n  Total Card Power Usage = 31 Watts.\n",
      "acl1\r\npac_ee00000Failed\r\nPCIe 3b:00.0\r\n"};
}

bool run_aocl(const std::string& input) {
  const auto devices = fpga::parse_aocl_diagnose(input);
  for (const auto& device : devices) require_printable({device.name, device.physical_name});
  return !devices.empty() && !devices[0].status.empty();
}

Strings site_seeds() {
  return {R"({"shell": "x_a_1", "interface_uuids": ["AB"], "devices": ["none"], "uuid": "CD",
"trouble": null, "celsius": 40.5, "watts": 20, "slot_uuids": ["EF"], "flashed": "x_a_2"})"};
}

// Without wildcards, the devices' patterns match next to nothing.
bool run_site(const std::string& input) {
  std::string answer = confined(input);
  std::ranges::replace(answer, '*', '_');
  return is_sound(fpga::parse_site_reading(answer));
}

struct Attribute {
  const char* file;
  const char* sample;
};
const std::vector<Attribute> kXoclAttributes{
    {"user_pf", ""},
    {"ready", "0x1\n"},
    {"rom.u.0/VBNV", "xilinx_u250_gen3x16\n"},
    {"interface_uuids", "AB12\nCD34\n"},
    {"xclbinuuid", "0 01234567-89ab-cdef-0123-456789abcdef\n"},
    {"xmc.u.0/xmc_power", "25000000\n"},
    {"kds_custat_raw", "0,0,vadd:vadd_1,0x1800000,0x4,7\n"},
    {"hwmon_sdm.u.0/temp_sensors_raw", "device,635,60,70,1,-1\n"}};
const std::vector<Attribute> kDflAttributes{
    {"device", "0xbcce\n"},
    {"subsystem_device", "0x1770\n"},
    {"fpga_region/region0/dfl-fme.0/bitstream_id", "0x5010202\n"},
    {"fpga_region/region0/dfl-fme.0/hwmon/hwmon0/temp1_input", "41000\n"},
    {"fpga_region/region0/dfl-port.0/afu_id", "0123456789abcdef0123456789abcdef\n"}};

// The files' contents, with a bar after each.
Strings sysfs_seeds() {
  std::string seed;
  for (const auto& attributes : {kXoclAttributes, kDflAttributes}) {
    for (const Attribute& attribute : attributes) seed += fmt::format("{}|", attribute.sample);
  }
  return {seed};
}

bool run_sysfs(const std::string& input) {
  const fpga::PciAddress card = must(fpga::PciAddress::parse("3b:00.1"));
  std::string_view rest = input;
  const auto fill = [&](const Path& folder, const std::vector<Attribute>& attributes) {
    for (const Attribute& attribute : attributes) {
      const std::string_view content = rest.substr(0, rest.find('|'));
      put("sys/bus/pci" / folder / card.text() / attribute.file, content);
      rest.remove_prefix(std::min(rest.size(), content.size() + 1));
    }
  };
  fill("drivers/xocl", kXoclAttributes);
  fill("devices", kDflAttributes);
  const fpga::DriverPlaces places{.sysfs = scratch_path("sys"), .dev = scratch_path("dev")};
  const bool dfl = is_sound(fpga::dfl_driver({}, places)->read(card));
  return is_sound(fpga::XrtDriver({.sysfs = places.sysfs, .dev = places.dev}).read(card)) && dfl;
}

struct CableServer {
  CableServer() {
    sockaddr_in own{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof own;
    auto* generic = reinterpret_cast<sockaddr*>(&own);
    require(::bind(socket.get(), generic, size) == 0 && ::listen(socket.get(), 1) == 0 &&
                ::getsockname(socket.get(), generic, &size) == 0,
            "there is a free port");
    address = {"127.0.0.1", ntohs(own.sin_port)};
  }

  void say(const std::string& bytes) const {
    const Fd peer(::accept(socket.get(), nullptr, nullptr));
    ::send(peer.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    ::shutdown(peer.get(), SHUT_WR);
    std::ignore = read_rest(peer);
  }

  Fd socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  fpga::XvcAddress address;
};

Strings xvc_seeds() { return {"xvcServer_v1.0:2048\nabc"}; }

bool run_xvc(const std::string& input) {
  static const CableServer server;
  const std::jthread speaker([&] { server.say(input); });
  auto cable = fpga::XvcCable::connect(server.address, now() + 1min);
  return accepted(cable) && accepted(cable->shift("tms", "tdi", 20));
}

}  // namespace

Targets driver_targets() {
  return {{"aocl_diagnose", aocl_seeds, run_aocl},
          {"site_driver", site_seeds, run_site},
          {"sysfs", sysfs_seeds, run_sysfs},
          {"xvc", xvc_seeds, run_xvc}};
}

}  // namespace davit::fuzz
