// libibnetdisc would leave out, unnoticed, a node whose answer was lost. Here each gap is named.
#include "ib_qos/fabric/discovery.h"

#include <infiniband/mad.h>

#include <cstring>
#include <map>
#include <set>

namespace davit::ib {
namespace {

constexpr int kPortDown = 1;
constexpr int kPortActive = 4;
constexpr unsigned kHasMap = 1U << 6;
constexpr unsigned kHasExtendedSpeeds = 1U << 14;

int field_of(const Attribute& data, MAD_FIELDS field) {
  return static_cast<int>(mad_get_field(const_cast<std::uint8_t*>(data.data()), 0, field));
}

int megabits_of(const Attribute& info, unsigned capabilities) {
  const auto pick = [&](MAD_FIELDS field, const std::map<int, int>& values) {
    const auto found = values.find(field_of(info, field));
    return found == values.end() ? 0 : found->second;
  };
  const int wires = pick(IB_PORT_LINK_WIDTH_ACTIVE_F, {{1, 1}, {2, 4}, {4, 8}, {8, 12}, {16, 2}});
  int each =
      pick(IB_PORT_LINK_SPEED_EXT_ACTIVE_F, {{1, 13636}, {2, 25000}, {4, 50000}, {8, 100000}});
  if (each == 0 || (capabilities & kHasExtendedSpeeds) == 0) {
    each = pick(IB_PORT_LINK_SPEED_ACTIVE_F, {{1, 2000}, {2, 4000}, {4, 8000}});
  }
  return std::max(wires * each, 2000);
}

// A switch has its capabilities in port 0 alone.
void take_info(FabricPort& port, const Attribute& info, const Attribute& with_capabilities) {
  const auto capabilities = static_cast<unsigned>(field_of(with_capabilities, IB_PORT_CAPMASK_F));
  port.info = info;
  port.has_map = (capabilities & kHasMap) != 0;
  port.shape = {.lanes = lanes_of_code(field_of(info, IB_PORT_OPER_VLS_F)),
                .high_entries = std::min(field_of(info, IB_PORT_VL_ARBITRATION_HIGH_CAP_F), 64),
                .low_entries = std::min(field_of(info, IB_PORT_VL_ARBITRATION_LOW_CAP_F), 64),
                .mtu = 128 << std::clamp(field_of(info, IB_PORT_NEIGHBOR_MTU_F), 1, 5),
                .megabits = megabits_of(info, capabilities)};
}

struct Link {
  PortId near;
  Route route;  // To its far end.
  bool from_switch = false;
};

// A switch, or one port of another node.
struct Visit {
  Link link;
  PortId id;  // With the port that it was entered by.
  int type = 0;
  int port_count = 0;
  std::uint64_t port_guid = 0;
  std::size_t first_request = 0;
};

// Breadth first, with all of one distance asked together.
class Walk {
 public:
  explicit Walk(MadPort& mads) : mads_(mads) {}

  // Visits what is at the end of `links`, and returns the links that lead on from there.
  Result<std::vector<Link>> step(const std::vector<Link>& links) {
    std::vector<Visit> visits = TRY(identify(links));
    std::vector<Request> requests;
    for (std::size_t i = 0; i < visits.size(); ++i) {
      Visit& visit = visits[i];
      const auto ask = [&](std::uint16_t attribute, int port) {
        requests.push_back({&visit.link.route, attribute, static_cast<std::uint32_t>(port), i});
      };
      visit.first_request = requests.size();
      ask(IB_ATTR_NODE_DESC, 0);
      if (visit.type != IB_NODE_SWITCH) {
        ask(IB_ATTR_PORT_INFO, visit.id.number);
        continue;
      }
      ask(IB_ATTR_SWITCH_INFO, 0);
      for (int port = 0; port <= visit.port_count; ++port) ask(IB_ATTR_PORT_INFO, port);
    }
    TRY(mads_.exchange(requests));

    std::vector<Link> onward;
    for (Visit& visit : visits) {
      const auto answers = std::span(requests).subspan(visit.first_request);
      const auto* name = reinterpret_cast<const char*>(answers[0].data.data());
      visit.id.node = printable({name, ::strnlen(name, answers[0].data.size())});
      if (visit.type == IB_NODE_SWITCH) {
        if (!visit.link.from_switch) found_.adapters[visit.id] = visit.link.near;
        add_switch(visit, answers[1], answers.subspan(2, visit.port_count + 1), onward);
      } else {
        if (visit.link.from_switch) found_.adapters[visit.link.near] = visit.id;
        add_end_port(visit, answers[0].answered() ? answers[1] : answers[0], onward);
      }
    }
    return onward;
  }

  Topology& found() { return found_; }
  bool joins_switches(const PortId& port) const { return switch_links_.contains(port); }

 private:
  Result<std::vector<Visit>> identify(const std::vector<Link>& links) {
    std::vector<Request> requests;
    requests.reserve(links.size());
    for (std::size_t i = 0; i < links.size(); ++i) {
      requests.push_back({&links[i].route, IB_ATTR_NODE_INFO, 0, i});
    }
    TRY(mads_.exchange(requests));
    std::vector<Visit> visits;
    for (Request& request : requests) {
      const Link& link = links[request.group];
      if (!request.answered()) {
        found_.unread.push_back({link.near, "from the far end of its link, " + request.trouble()});
        continue;
      }
      const Visit visit{.link = link,
                        .id = {mad_get_field64(request.data.data(), 0, IB_NODE_GUID_F),
                               field_of(request.data, IB_NODE_LOCAL_PORT_F)},
                        .type = field_of(request.data, IB_NODE_TYPE_F),
                        .port_count = field_of(request.data, IB_NODE_NPORTS_F),
                        .port_guid = mad_get_field64(request.data.data(), 0, IB_NODE_PORT_GUID_F)};
      if (link.from_switch && visit.type == IB_NODE_SWITCH)
        switch_links_.insert({link.near, visit.id});
      const int part = visit.type == IB_NODE_SWITCH ? 0 : visit.id.number;
      if (seen_.insert({visit.id.guid, part}).second) visits.push_back(visit);
    }
    return visits;
  }

  // A port that opensm has not reached yet is in none of its groups and partitions.
  void add_to_subnet(const Visit& visit, int number, const Attribute& info) {
    const int lid = field_of(info, IB_PORT_LID_F);
    if (lid == 0 || (number != 0 && field_of(info, IB_PORT_STATE_F) != kPortActive)) return;
    found_.subnet.push_back({visit.port_guid, static_cast<NodeType>(visit.type), visit.id.node,
                             number, static_cast<std::uint16_t>(lid),
                             lid == field_of(info, IB_PORT_SMLID_F)});
  }

  void add_end_port(const Visit& visit, const Request& info, std::vector<Link>& onward) {
    if (!info.answered()) return found_.unread.push_back({visit.id, info.trouble()});
    FabricPort port{visit.id, visit.type == IB_NODE_ROUTER ? PortKind::router : PortKind::adapter,
                    visit.link.route};
    take_info(port, info.data, info.data);
    add_to_subnet(visit, visit.id.number, info.data);
    found_.ports.push_back(port);
    if (port.route.empty())
      onward.push_back({port.id, {static_cast<std::uint8_t>(port.id.number)}});
  }

  void add_switch(const Visit& visit, const Request& switch_info, std::span<const Request> infos,
                  std::vector<Link>& onward) {
    const auto is_up = [&](int number) {
      return field_of(infos[number].data, IB_PORT_STATE_F) != kPortDown;
    };
    if (infos[0].answered()) add_to_subnet(visit, 0, infos[0].data);
    std::vector<std::uint8_t> inputs{0};
    for (int number = 1; number <= visit.port_count; ++number) {
      if (is_up(number)) inputs.push_back(static_cast<std::uint8_t>(number));
    }
    for (const std::uint8_t number : inputs) {
      FabricPort port{
          {visit.id.guid, number, visit.id.node}, PortKind::switch_management, visit.link.route};
      const Request& last_needed = !switch_info.answered() ? switch_info
                                   : !infos[0].answered()  ? infos[0]
                                                           : infos[number];
      if (!last_needed.answered()) {
        found_.unread.push_back({port.id, last_needed.trouble()});
        continue;
      }
      // A base port 0 has no tables.
      if (number == 0 && field_of(switch_info.data, IB_SW_ENHANCED_PORT0_F) == 0) continue;
      take_info(port, infos[number].data, infos[0].data);
      if (number != 0) {
        port.kind = PortKind::switch_port;
        port.inputs = inputs;
      }
      if (number != 0 && number != visit.id.number && port.route.size() < kMostHops) {
        onward.push_back({port.id, port.route, true});
        onward.back().route.push_back(number);
      }
      found_.ports.push_back(std::move(port));
    }
  }

  MadPort& mads_;
  std::set<PortId> seen_;
  std::set<PortId> switch_links_;
  Topology found_;
};

}  // namespace

bool FabricPort::is_down() const { return field_of(info, IB_PORT_STATE_F) == kPortDown; }
bool FabricPort::is_active() const { return field_of(info, IB_PORT_STATE_F) == kPortActive; }
bool FabricPort::has_arbiter() const { return field_of(info, IB_PORT_VL_CAP_F) > 1; }
int FabricPort::high_limit() const { return field_of(info, IB_PORT_VL_HIGH_LIMIT_F); }

std::uint16_t FabricPort::lid() const {
  return static_cast<std::uint16_t>(field_of(info, IB_PORT_LID_F));
}

std::uint16_t FabricPort::master_lid() const {
  return static_cast<std::uint16_t>(field_of(info, IB_PORT_SMLID_F));
}

bool FabricPort::hosts_master() const { return is_active() && master_lid() == lid(); }

Result<FabricPort> discover_own_port(MadPort& mads) {
  Walk walk(mads);
  TRY(walk.step({Link()}));
  if (walk.found().ports.empty()) {
    return fail(ErrorKind::unavailable, "this host's port does not answer; is the M_Key right?");
  }
  return walk.found().ports.front();
}

Result<Topology> discover(MadPort& mads) {
  if (TRY(discover_own_port(mads)).is_down()) {
    return fail(ErrorKind::unavailable, "this host's link is down");
  }
  Walk walk(mads);
  for (std::vector<Link> links(1); !links.empty();) links = TRY(walk.step(links));
  Topology topology = std::move(walk.found());
  for (FabricPort& port : topology.ports) {
    if (walk.joins_switches(port.id)) port.kind = PortKind::switch_link;
  }
  std::erase_if(topology.ports, [&](const FabricPort& port) {
    if (port.is_active()) return false;
    topology.unread.push_back({port.id, "its link is up, but no subnet manager has activated it"});
    return true;
  });
  return topology;
}

}  // namespace davit::ib
