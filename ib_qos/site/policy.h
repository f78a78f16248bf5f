// qos-policy.conf, read as opensm 3.3 reads it.
#pragma once

#include <optional>

#include "common/text.h"
#include "ib_qos/site/subnet.h"

namespace davit::ib {

// rdma_cm asks for a path with this plus the port as its service id.
inline constexpr std::uint64_t kRdmaCmServices = 0x1060000;
inline constexpr std::uint64_t kLustreService = kRdmaCmServices + 987;

struct PortName {
  std::string node;
  int number = 0;
  int line = 0;
};

// A port is in it if any of the members names the port.
struct PolicyGroup {
  std::string name;
  Ranges guids;
  std::vector<PortName> ports;
  Ranges pkeys;
  Strings partitions;
  std::vector<NodeType> types;
  bool self = false;
};

struct PolicyLevel {
  int sl = 0;  // Above 15, opensm gives no path.
  int line = 0;
  Ranges pkeys;  // If there are any, a path must be in one of these partitions.
};

// It matches a query that meets each of the conditions that are not empty.
struct PolicyRule {
  int line = 0;
  PolicyLevel level;
  Ranges service_ids;
  Ranges qos_classes;
  Ranges pkeys;
  std::vector<std::size_t> sources;  // Places in Policy::groups.
  std::vector<std::size_t> destinations;
  bool ipoib = false;  // opensm insists that each of `pkeys` has two full members.
};

struct Policy {
  std::vector<PolicyGroup> groups;
  // In the order in which opensm tries them. The last is the default, and has no conditions. There
  // are none if there is no policy.
  std::vector<PolicyRule> rules;
  std::optional<Flaw> error;  // opensm then drops all the rules.
};

// A file with nothing but comments is no policy, and no error.
Policy parse_policy(std::string_view text);

}  // namespace davit::ib
