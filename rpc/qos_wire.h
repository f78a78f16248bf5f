// The wire forms of the values of ib_qos/.
#pragma once

#include "davit/v1/qos.pb.h"
#include "ib_qos/calls.h"
#include "rpc/wire_struct.h"

namespace davit::rpc {

// Lanes are used as indices, so a peer's are cut to the four bits that a port has.
template <>
struct Wire<ib::LaneMap> {
  using Message = std::string;
  static void write(const ib::LaneMap& map, Message& bytes) {
    bytes.assign(map.begin(), map.end());
  }
  static void read(const Message& bytes, ib::LaneMap& map) {
    for (std::size_t sl = 0; sl < std::min(map.size(), bytes.size()); ++sl)
      map[sl] = bytes[sl] & 0xf;
  }
};

template <>
struct Wire<ib::ArbitrationEntry> {
  using Message = v1::ArbitrationEntry;
  static void write(const ib::ArbitrationEntry& entry, Message& message) {
    message.set_lane(entry.lane);
    message.set_weight(entry.weight);
  }
  static void read(const Message& message, ib::ArbitrationEntry& entry) {
    entry = {static_cast<std::uint8_t>(message.lane() & 0xf),
             static_cast<std::uint8_t>(message.weight())};
  }
};

DAVIT_WIRE(ib::Tables, v1::PortTables, sl2vl, high, low, high_limit);
DAVIT_WIRE(ib::PortShape, v1::PortShape, lanes, high_entries, low_entries, mtu, megabits);
DAVIT_WIRE(ib::PortContent, v1::PortContent, kind, shape, tables, other_maps);
DAVIT_WIRE(ib::ServiceClass, v1::QosClass, name, sl, priority, share, max_jobs, tos, enforce);
DAVIT_WIRE(ib::ClassList, v1::ClassList, classes, checks_ports, adapter, read_only, closable);
DAVIT_WIRE(ib::PortId, v1::PortId, guid, number, node);
DAVIT_WIRE(ib::PortGroup, v1::PortGroup, content, ports);
DAVIT_WIRE(ib::UnreadPort, v1::UnreadPort, port, cause);
DAVIT_WIRE(ib::OpenLevel, v1::OpenLevel, sl, ports);
DAVIT_WIRE(ib::Survey, v1::FabricSurvey, groups, unread, open);
DAVIT_WIRE(ib::Difference, v1::TableDifference, field, expected, found, ports);
DAVIT_WIRE(ib::Verdict, v1::FabricVerdict, ports, differences, unread, repaired);
DAVIT_WIRE(ib::LaneCounters, v1::LaneCounters, data, wait);
DAVIT_WIRE(ib::OwnPort, v1::OwnPort, name, active, error, content, lanes, unmanaged, roce);
DAVIT_WIRE(ib::NodePorts, v1::NodePorts, node, error, ports, carried, not_carried, fence_error,
           fence_repairs);
DAVIT_WIRE(ib::OpensmConf, v1::OpensmConf, enabled, most_lanes, routing_engine, keys, nvidia,
           adaptive_levels);
DAVIT_WIRE(ib::Finding, v1::Finding, severity, code, message, line);
DAVIT_WIRE(ib::SlUse, v1::SlUse, sl, place, traffic);
DAVIT_WIRE(ib::SiteReport, v1::SiteReport, uses, findings, policy_file, own_rules,
           own_rules_differ);
DAVIT_WIRE(ib::PathVerdict, v1::PathVerdict, asked, wrong);
DAVIT_WIRE(ib::StorageClass, v1::StorageClass, name, sl, traffic);
DAVIT_WIRE(ib::ManagerState, v1::SubnetManagerState, master, running, conf, survey, site, paths);
DAVIT_WIRE(ib::FabricOrder, v1::FabricOrder, keys, unverifiable, timeout_ms, despite_unread,
           storage, write_policy, ask_paths, enforced);
DAVIT_WIRE(ib::ApplyReport, v1::ApplyReport, outcome, cause, attempt, rollback, paths);
DAVIT_WIRE(ib::Forecast, v1::Forecast, vl, strict, percent, worst_wait_us);
DAVIT_WIRE(ib::PlannedClass, v1::PlannedClass, name, sl, priority, is_default, asked_percent,
           on_adapters, on_switches, tos);
DAVIT_WIRE(ib::Plan, v1::TablePlan, keys, adapter, switch_port, classes, findings);
DAVIT_WIRE(ib::Proposal, v1::Proposal, plan, licenses, host, fabric, unverified, verify_only,
           result, problems, site);
DAVIT_WIRE(ib::Verification, v1::Verification, host, fabric, unverified, problems, paths, open);

}  // namespace davit::rpc
