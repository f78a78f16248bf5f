#include "ib_qos/json.h"

#define DAVIT_IB_WRITE(member) json[#member] = value.member;
#define DAVIT_IB_READ(member) \
  if (json.contains(#member)) value.member = json.at(#member).get<decltype(value.member)>();
#define DAVIT_IB_MEMBERS(Type, ...)                                        \
  void to_json(Json& json, const Type& value) {                            \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(DAVIT_IB_WRITE, __VA_ARGS__)) \
  }                                                                        \
  void from_json(const Json& json, Type& value) {                          \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(DAVIT_IB_READ, __VA_ARGS__))  \
  }

namespace davit::ib {

void to_json(Json& json, const Tables& value) {
  json = {{"sl2vl", table_text(value.sl2vl)},
          {"vlarb_high", table_text(value.high)},
          {"vlarb_low", table_text(value.low)},
          {"high_limit", value.high_limit}};
}

void from_json(const Json& json, Tables& value) {
  const auto weighted = [&](const char* key) {
    Arbitration table = parse_arbitration(json.at(key));
    std::erase_if(table, [](const ArbitrationEntry& entry) { return entry.weight == 0; });
    return table;
  };
  value = {parse_lane_map(json.at("sl2vl")), weighted("vlarb_high"), weighted("vlarb_low"),
           json.at("high_limit")};
}

// Many readers of JSON would round a 64-bit number.
void to_json(Json& json, const PortId& value) {
  json = {
      {"guid", fmt::format("{:#018x}", value.guid)}, {"port", value.number}, {"node", value.node}};
}

void from_json(const Json& json, PortId& value) {
  const std::string guid = json.at("guid");
  value = {std::strtoull(guid.c_str(), nullptr, 16), json.at("port"), json.at("node")};
}

DAVIT_IB_MEMBERS(PortShape, lanes, high_entries, low_entries, mtu, megabits)
DAVIT_IB_MEMBERS(PortContent, kind, shape, tables, other_maps)
DAVIT_IB_MEMBERS(PortGroup, content, ports)
DAVIT_IB_MEMBERS(UnreadPort, port, cause)
DAVIT_IB_MEMBERS(OpenLevel, sl, ports)
DAVIT_IB_MEMBERS(Survey, groups, unread, open)
DAVIT_IB_MEMBERS(Difference, field, expected, found, ports)
DAVIT_IB_MEMBERS(Finding, severity, code, message, line)
DAVIT_IB_MEMBERS(Forecast, vl, strict, percent, worst_wait_us)
DAVIT_IB_MEMBERS(ServiceClass, name, sl, priority, share, max_jobs, tos, enforce)
DAVIT_IB_MEMBERS(PlannedClass, name, sl, priority, is_default, asked_percent, on_adapters,
                 on_switches, tos)
DAVIT_IB_MEMBERS(Plan, keys, adapter, switch_port, classes, findings)
DAVIT_IB_MEMBERS(OpensmConf, enabled, most_lanes, routing_engine, keys, nvidia, adaptive_levels)
DAVIT_IB_MEMBERS(SlUse, sl, place, traffic)
DAVIT_IB_MEMBERS(SiteReport, uses, findings, policy_file, own_rules, own_rules_differ)
DAVIT_IB_MEMBERS(PathVerdict, asked, wrong)
DAVIT_IB_MEMBERS(StorageClass, name, sl, traffic)
DAVIT_IB_MEMBERS(FabricHost, ports, opensm_conf, m_key_file, state_dir)
DAVIT_IB_MEMBERS(FabricOrder, keys, unverifiable, timeout_ms, despite_unread, storage, write_policy,
                 ask_paths, clear_counters, enforced, open)
DAVIT_IB_MEMBERS(FenceChange, port, opened, closed)
DAVIT_IB_MEMBERS(LaneCounters, data, wait)
DAVIT_IB_MEMBERS(OwnPort, name, active, error, content, lanes, unmanaged, roce)
DAVIT_IB_MEMBERS(ManagerState, master, running, conf, survey, site, paths)
DAVIT_IB_MEMBERS(Verdict, ports, differences, unread, repaired)
DAVIT_IB_MEMBERS(ApplyReport, outcome, cause, attempt, rollback, paths)
DAVIT_IB_MEMBERS(ClassList, classes, checks_ports, adapter, read_only)
DAVIT_IB_MEMBERS(NodePorts, node, error, ports, carried, not_carried, fence_error, fence_repairs)
DAVIT_IB_MEMBERS(Proposal, plan, licenses, host, fabric, unverified, verify_only, result, problems,
                 site)
DAVIT_IB_MEMBERS(Verification, host, fabric, unverified, problems, paths, open)

}  // namespace davit::ib
