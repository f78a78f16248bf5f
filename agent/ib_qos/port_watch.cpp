#include "agent/ib_qos/port_watch.h"

namespace davit::agent {
namespace {

std::optional<std::string> obstacle_to(const ib::ServiceClass& wanted, const ib::Classes& all,
                                       const ib::NodePorts& node) {
  if (!node.error.empty()) return node.error;
  if (wanted.enforce && !node.fence_error.empty()) return node.fence_error;
  bool any_active = false;
  for (const ib::OwnPort& port : node.ports) {
    if (!port.error.empty()) return fmt::format("{}: {}", port.name, port.error);
    if (!port.active) continue;
    any_active = true;
    if (port.unmanaged || port.roce) continue;
    const auto cause = ib::why_not_carried(wanted, all, port.content.tables, port.content.shape);
    if (cause) return fmt::format("{}: {}", port.name, *cause);
  }
  if (any_active) return std::nullopt;
  return !node.ports.empty() && node.ports[0].roce ? "no RoCE port is active"
                                                   : "no InfiniBand port is active";
}

std::uint32_t waits_of(const ib::OwnPort& port, int sl) {
  const std::size_t lane = port.content.tables.sl2vl.at(sl);
  return lane < port.lanes.size() ? port.lanes[lane].wait.value_or(0) : 0;
}

// A counter that has fallen was cleared, and has counted from zero since.
bool has_waited(const ib::NodePorts& current, const ib::NodePorts& last, int sl) {
  return std::ranges::any_of(current.ports, [&](const ib::OwnPort& port) {
    const auto earlier = std::ranges::find(last.ports, port.name, &ib::OwnPort::name);
    if (earlier == last.ports.end() || earlier->lanes.empty()) return false;
    const std::uint32_t waits = waits_of(port, sl);
    return waits == ib::kCounterTop || (waits > 0 && waits != waits_of(*earlier, sl));
  });
}

}  // namespace

ib::NodePorts assess_ports(const Result<std::vector<ib::OwnPort>>& ports,
                           const ib::Classes& classes, const std::string& fence_error) {
  ib::NodePorts node{.error = ports ? "" : ports.error().message,
                     .ports = ports.value_or(std::vector<ib::OwnPort>()),
                     .fence_error = fence_error};
  for (const ib::ServiceClass& one : classes) {
    if (const auto cause = obstacle_to(one, classes, node)) {
      node.not_carried[one.name] = *cause;
    } else {
      node.carried.push_back(one.name);
    }
  }
  return node;
}

std::vector<Event> PortWatch::observe(const ib::NodePorts& current, const ib::Classes& classes) {
  std::vector<Event> events;
  const auto note = [&](log::Level level, const char* kind, std::string message) {
    events.push_back({.level = level, .kind = kind, .message = std::move(message)});
  };
  for (const ib::ServiceClass& one : classes) {
    const bool carried = contains(current.carried, one.name);
    const bool was_carried = last_ && contains(last_->carried, one.name);
    if (was_carried && !carried) {
      note(log::Level::warning, "qos_class_lost",
           fmt::format(R"(no jobs of class "{}": {})", one.name, current.not_carried.at(one.name)));
    } else if (carried && last_ && last_->not_carried.contains(one.name)) {
      note(log::Level::info, "qos_class_carried", fmt::format(R"(carries class "{}")", one.name));
    }
    const bool waited =
        one.priority && carried && was_carried && has_waited(current, *last_, one.sl);
    if (!waited) {
      congested_.erase(one.name);
    } else if (congested_.insert(one.name).second) {
      note(log::Level::warning, "qos_congested",
           fmt::format(R"(packets of priority class "{}" have had to wait)", one.name));
    }
  }
  last_ = current;
  return events;
}

}  // namespace davit::agent
