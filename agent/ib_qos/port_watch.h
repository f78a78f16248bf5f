// Decides, from a node's own ports, which classes it carries and what is worth an event.
#pragma once

#include <set>

#include "common/model/event.h"
#include "ib_qos/calls.h"

namespace davit::agent {

// A job may use any active port, so all of them must carry its class. One whose tables this host
// cannot read is left to `verify`, which reads them over the fabric.
ib::NodePorts assess_ports(const Result<std::vector<ib::OwnPort>>& ports,
                           const ib::Classes& classes, const std::string& fence_error = "");

class PortWatch {
 public:
  // The events that lie between the last observation and this one.
  std::vector<Event> observe(const ib::NodePorts& current, const ib::Classes& classes);

 private:
  std::optional<ib::NodePorts> last_;
  std::set<std::string> congested_;
};

}  // namespace davit::agent
