#include "ib_qos/fabric/own_ports.h"

#include <infiniband/mad.h>
#include <infiniband/umad.h>
#include <infiniband/verbs.h>

#include "ib_qos/fabric/port_tables.h"

namespace davit::ib {
namespace {

std::vector<LocalPort> ports_by_verbs() {
  std::vector<LocalPort> ports;
  int count = 0;
  ibv_device** devices = ibv_get_device_list(&count);
  if (devices == nullptr) return ports;
  for (ibv_device* device : std::span(devices, count)) {
    ibv_context* context = ibv_open_device(device);
    if (context == nullptr) continue;
    ibv_device_attr about_device{};
    if (ibv_query_device(context, &about_device) != 0) about_device.phys_port_cnt = 0;
    for (int number = 1; number <= about_device.phys_port_cnt; ++number) {
      ibv_port_attr port{};
      if (ibv_query_port(context, static_cast<std::uint8_t>(number), &port) == 0 &&
          port.link_layer != IBV_LINK_LAYER_ETHERNET) {
        ports.push_back({ibv_get_device_name(device), number});
      }
    }
    ibv_close_device(context);
  }
  ibv_free_device_list(devices);
  return ports;
}

// A subnet manager's host needs no verbs provider. On a host with no device libibumad makes up a
// name, which it then cannot look up.
std::vector<LocalPort> ports_by_umad() {
  std::vector<LocalPort> ports;
  char names[UMAD_MAX_DEVICES][UMAD_CA_NAME_LEN] = {};
  const int count = umad_get_cas_names(names, UMAD_MAX_DEVICES);
  for (int i = 0; i < count; ++i) {
    umad_ca_t device{};
    if (umad_get_ca(names[i], &device) < 0) continue;
    for (const umad_port_t* port : device.ports) {
      if (port != nullptr && std::string_view(port->link_layer) != "Ethernet") {
        ports.push_back({names[i], port->portnum});
      }
    }
    umad_release_ca(&device);
  }
  return ports;
}

std::vector<LaneCounters> read_counters(MadPort& mads, const FabricPort& port) {
  std::array<Request, 2> requests{
      {{.attribute = IB_GSI_PORT_PORT_VL_OP_DATA, .group = 0, .lid = port.lid()},
       {.attribute = IB_GSI_PORT_PORT_VL_XMIT_WAIT_COUNTERS, .group = 1, .lid = port.lid()}}};
  for (Request& request : requests) {
    mad_set_field(request.data.data(), 0, IB_PC_PORT_SELECT_F, port.id.number);
  }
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
  return lanes;
}

Result<> fill_own_port(OwnPort& own, const LocalPort& local, std::uint64_t management_key) {
  const auto mads = TRY(MadPort::open(local, management_key));
  const FabricPort port = TRY(discover_own_port(*mads));
  own.active = port.is_active();
  if (!own.active) return {};
  own.content = TRY(TRY(read_tables(*mads, {&port, 1})).front());
  own.lanes = read_counters(*mads, port);
  return {};
}

}  // namespace

Result<std::vector<LocalPort>> list_own_ports(const Strings& chosen) {
  std::vector<LocalPort> ports = ports_by_verbs();
  if (ports.empty()) ports = ports_by_umad();
  if (chosen.empty()) return ports;
  std::vector<LocalPort> kept;
  for (const std::string& name : chosen) {
    const auto found = std::ranges::find(ports, name, &LocalPort::text);
    if (found == ports.end()) {
      Strings names;
      for (const LocalPort& port : ports) names.push_back(port.text());
      return fail(ErrorKind::not_found,
                  "qos.ports names {}, but this host's InfiniBand ports are: {}", printable(name),
                  names.empty() ? "none" : join(names, ", "));
    }
    kept.push_back(*found);
  }
  return kept;
}

OwnPort read_own_port(const LocalPort& port, std::uint64_t management_key) {
  OwnPort own{.name = port.text()};
  if (const auto read = fill_own_port(own, port, management_key); !read) {
    own.error = read.error().message;
  }
  return own;
}

}  // namespace davit::ib
