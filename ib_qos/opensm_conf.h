// opensm.conf, read as opensm 3.3 reads it, mistakes and all.
#pragma once

#include <map>
#include <optional>

#include "common/result.h"
#include "common/text.h"
#include "ib_qos/tables.h"

namespace davit::ib {

// Values for the keys that hold tables, such as qos_ca_sl2vl. A key that is not here is unset.
using TableKeys = std::map<std::string, std::string>;

struct ConfLine {
  int number = 0;
  std::string key;
  std::string value;
  bool overlong = false;  // opensm takes the rest of it for another line.
};
// Without comments and empty lines.
std::vector<ConfLine> conf_lines(std::string_view text);

struct OpensmConf {
  bool enabled = false;        // Unless it is, or opensm runs with --qos, no table is written.
  int most_lanes = kDropLane;  // Between an adapter and its switch.
  std::string routing_engine;
  TableKeys keys;
  bool nvidia = false;  // Whether it is for NVIDIA's opensm, which has more keys.
  std::optional<std::uint32_t> adaptive_levels;  // ar_sl_mask: a bit for each SL.
  int most_lanes_between_switches = kDropLane;
  int sm_sl = 0;
  std::string policy_file = "/etc/opensm/qos-policy.conf";  // Empty if opensm reads none.
  std::string partitions_file = "/etc/opensm/partitions.conf";
};
// Unless `nvidia` says whose opensm reads it, its keys do.
OpensmConf parse_opensm_conf(std::string_view text, std::optional<bool> nvidia = std::nullopt);
// Kept apart from OpensmConf, which is sent to other hosts and printed.
std::uint64_t management_key_in(std::string_view text);

// After falling back to the qos_ keys and to opensm's defaults.
FabricTables tables_of(const TableKeys& keys);
Arbitration parse_arbitration(const std::string& value);
LaneMap parse_lane_map(const std::string& value);
std::optional<int> parse_high_limit(const std::string& value);

// Those of qos_, qos_ca_, qos_swe_, qos_sw0_, qos_rtr_ and qos_sw2sw_.
Strings table_key_names();
// Whether it is one of qos_sw2sw_, which only NVIDIA's opensm reads.
bool is_switch_link_key(std::string_view key);
// With no kind, sets the keys that all kinds fall back to.
void set_keys(TableKeys& keys, std::optional<PortKind> kind, const Tables& tables);
// Lines for opensm.conf, "qos TRUE" first.
std::string keys_text(const TableKeys& keys);

// `text` with QoS on and exactly these tables. Only the values of those keys change, and keys that
// are missing are added at the end.
Result<std::string> with_table_keys(std::string_view text, const TableKeys& keys);

}  // namespace davit::ib
