#include "ib_qos/fabric/own_ports.h"

#include <endian.h>
#include <infiniband/mad.h>
#include <infiniband/umad.h>
#include <infiniband/verbs.h>

#include "ib_qos/fabric/port_tables.h"

namespace davit::ib {
namespace {

constexpr unsigned kNoSubnetManagement = 1U << 10;  // IsSMDisabled, among the capabilities.

struct VerbsPorts {
  std::vector<DevicePort> infiniband;
  std::vector<LocalPort> roce;
};

VerbsPorts ports_by_verbs() {
  VerbsPorts ports;
  int count = 0;
  ibv_device** devices = ibv_get_device_list(&count);
  if (devices == nullptr) return ports;
  for (ibv_device* device : std::span(devices, count)) {
    if (device->transport_type != IBV_TRANSPORT_IB) continue;  // Such as iWARP.
    ibv_context* context = ibv_open_device(device);
    if (context == nullptr) continue;
    ibv_device_attr about_device{};
    if (ibv_query_device(context, &about_device) != 0) about_device.phys_port_cnt = 0;
    for (int number = 1; number <= about_device.phys_port_cnt; ++number) {
      ibv_port_attr port{};
      if (ibv_query_port(context, static_cast<std::uint8_t>(number), &port) != 0) continue;
      const DevicePort name{ibv_get_device_name(device), number};
      if (port.link_layer == IBV_LINK_LAYER_ETHERNET) {
        ports.roce.push_back({.data = name, .active = port.state == IBV_PORT_ACTIVE, .roce = true});
      } else {
        ports.infiniband.push_back(name);
      }
    }
    ibv_close_device(context);
  }
  ibv_free_device_list(devices);
  return ports;
}

// On a host with no device libibumad makes up a name, which it then cannot look up. It lists only
// so many, so the devices of `listed` are added.
std::vector<PortStatus> ports_by_umad(const std::vector<DevicePort>& listed) {
  char names[UMAD_MAX_DEVICES][UMAD_CA_NAME_LEN] = {};
  const int count = umad_get_cas_names(names, UMAD_MAX_DEVICES);
  Strings devices(names, names + std::max(count, 0));
  for (const DevicePort& port : listed) {
    if (!contains(devices, port.device)) devices.push_back(port.device);
  }
  std::vector<PortStatus> ports;
  for (const std::string& name : devices) {
    umad_ca_t device{};
    if (umad_get_ca(name.c_str(), &device) < 0) continue;
    for (const umad_port_t* port : device.ports) {
      if (port == nullptr || std::string_view(port->link_layer) == "Ethernet") continue;
      ports.push_back({{name, port->portnum},
                       be64toh(port->port_guid),
                       port->state == IBV_PORT_ACTIVE,
                       (be32toh(port->capmask) & kNoSubnetManagement) == 0});
    }
    umad_release_ca(&device);
  }
  return ports;
}

Request counter_request(std::uint16_t attribute, std::uint16_t lid, int port) {
  Request request{.attribute = attribute, .group = attribute, .lid = lid};
  mad_set_field(request.data.data(), 0, IB_PC_PORT_SELECT_F, port);
  return request;
}

// Only those at the top, which no longer tell anybody anything.
void clear_stuck_waits(MadPort& mads, Request request, const std::vector<LaneCounters>& lanes) {
  unsigned stuck = 0;
  for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
    if (lanes[lane].wait == kCounterTop) stuck |= 1U << lane;
  }
  if (stuck == 0) return;
  request.set = true;
  mad_set_field(request.data.data(), 0, IB_PC_COUNTER_SELECT_F, stuck);
  std::ignore = mads.exchange({&request, 1});
}

std::vector<LaneCounters> read_counters(MadPort& mads, const FabricPort& port, int number,
                                        bool clear) {
  const Request waits = counter_request(IB_GSI_PORT_PORT_VL_XMIT_WAIT_COUNTERS, port.lid(), number);
  std::array requests{counter_request(IB_GSI_PORT_PORT_VL_OP_DATA, port.lid(), number), waits};
  // Both are optional, so a port that cannot be asked just has none.
  if (!mads.exchange(requests)) return {};
  const auto counter = [](Request& request, int field) -> std::optional<std::uint32_t> {
    if (!request.answered()) return std::nullopt;
    return mad_get_field(request.data.data(), 0, static_cast<MAD_FIELDS>(field));
  };
  std::vector<LaneCounters> lanes(port.shape.lanes);
  for (int lane = 0; lane < port.shape.lanes; ++lane) {
    lanes[lane] = {counter(requests[0], IB_PC_PORT_VL_OP_DATA0_F + lane),
                   counter(requests[1], IB_PC_PORT_VL_XMIT_WAIT0_F + lane)};
  }
  if (clear) clear_stuck_waits(mads, waits, lanes);
  return lanes;
}

Result<> fill_own_port(OwnPort& own, const LocalPort& local, std::uint64_t management_key,
                       bool clear_counters) {
  const auto mads = TRY(MadPort::open(local, management_key));
  const FabricPort port = TRY(discover_own_port(*mads));
  own.active = port.is_active();
  if (!own.active) return {};
  own.content = TRY(TRY(read_tables(*mads, {&port, 1})).front());
  own.lanes = read_counters(*mads, port, local.data.number, clear_counters);
  return {};
}

}  // namespace

Result<std::vector<LocalPort>> list_own_ports(const Strings& chosen) {
  auto [listed, roce] = ports_by_verbs();
  const std::vector<PortStatus> known = ports_by_umad(listed);
  // A subnet manager's host needs no verbs provider.
  if (listed.empty()) std::ranges::transform(known, std::back_inserter(listed), &PortStatus::port);
  std::vector<LocalPort> ports = pair_ports(listed, known);
  // A host's Ethernet port must not make up for an InfiniBand link that is down.
  if (chosen.empty()) return ports.empty() ? roce : ports;
  ports.insert(ports.end(), roce.begin(), roce.end());
  std::vector<LocalPort> kept;
  for (const std::string& name : chosen) {
    const auto found = std::ranges::find(ports, name, &LocalPort::text);
    if (found == ports.end()) {
      Strings names;
      for (const LocalPort& port : ports) names.push_back(port.text());
      return fail(ErrorKind::not_found,
                  "qos.ports names {}, but this host's InfiniBand and RoCE ports are: {}",
                  printable(name), names.empty() ? "none" : join(names, ", "));
    }
    kept.push_back(*found);
  }
  return kept;
}

OwnPort read_own_port(const LocalPort& port, std::uint64_t management_key, bool clear_counters) {
  if (port.roce) return {.name = port.text(), .active = port.active, .roce = true};
  OwnPort own{.name = port.text()};
  const auto read = fill_own_port(own, port, management_key, clear_counters);
  if (!read && port.unmanaged) return {.name = own.name, .active = port.active, .unmanaged = true};
  if (!read) own.error = read.error().message;
  return own;
}

}  // namespace davit::ib
