// Finds a subnet's ports by directed route.
#pragma once

#include <map>

#include "ib_qos/fabric/mad.h"
#include "ib_qos/site/subnet.h"
#include "ib_qos/survey.h"

namespace davit::ib {

struct FabricPort {
  PortId id;
  PortKind kind = PortKind::adapter;
  Route route;
  Attribute info{};  // PortInfo.
  PortShape shape;
  bool has_map = true;
  // The switch's ports by which packets can come in. Just 0 for the other kinds.
  std::vector<std::uint8_t> inputs{0};

  bool is_down() const;
  bool is_active() const;
  bool has_arbiter() const;
  int high_limit() const;
  std::uint16_t lid() const;
  std::uint16_t master_lid() const;
  bool hosts_master() const;
};

struct Topology {
  std::vector<FabricPort> ports;  // The active ones.
  // Ports that did not answer or are not active, and links whose far end did not answer.
  std::vector<UnreadPort> unread;
  Subnet subnet;
  std::map<PortId, PortId> adapters;  // By the switch port that leads to each.
};

// Only the port that `mads` is open on, in whatever state.
Result<FabricPort> discover_own_port(MadPort& mads);
Result<Topology> discover(MadPort& mads);

}  // namespace davit::ib
