#include "ib_qos/site/path_rules.h"

#include <endian.h>
#include <fmt/format.h>

#include "ib_qos/tables.h"

namespace davit::ib {
namespace {

template <class Number>
bool meets(const Ranges& condition, const std::optional<Number>& given) {
  return condition.empty() || (given && is_within(condition, *given));
}

// Two ports of each kind, and those that the partition names.
Subnet likely_ports(const Partition& partition) {
  std::vector<std::uint64_t> guids;
  for (const PartitionMember& member : partition.members) {
    if (member.guid && !contains(guids, *member.guid)) guids.push_back(*member.guid);
  }
  Subnet ports{
      {.runs_opensm = true}, {}, {.type = NodeType::switch_node}, {.type = NodeType::switch_node}};
  for (const std::uint64_t guid : guids) ports.push_back({guid});
  return ports;
}

}  // namespace

std::string PathQuery::text() const {
  std::string text = fmt::format(R"(from "{}" to "{}")", source.node, destination.node);
  if (service_id) text += fmt::format(" for service id {:#x}", *service_id);
  if (qos_class) text += fmt::format(" with QoS class {}", *qos_class);
  if (pkey) text += fmt::format(" in partition {:#06x}", *pkey);
  return text;
}

PathRules::PathRules(Policy policy, Partitions partitions, Subnet subnet)
    : policy_(std::move(policy)), partitions_(std::move(partitions)), subnet_(std::move(subnet)) {
  if (const auto flaw = misfit()) policy_ = {.error = flaw};
}

std::optional<Flaw> PathRules::misfit() const {
  for (const PolicyGroup& group : policy_.groups) {
    for (const PortName& name : group.ports) {
      const auto is_named = [&](const EndPort& port) {
        return port.node == name.node && (port.number == name.number || port.number == 0);
      };
      // A node that is not there is no error.
      if (std::ranges::count(subnet_, name.node, &EndPort::node) > 0 &&
          std::ranges::none_of(subnet_, is_named)) {
        return Flaw{name.line,
                    fmt::format(R"("{}" has no port {} on the subnet)", name.node, name.number)};
      }
    }
  }
  for (const PolicyRule& rule : policy_.rules) {
    for (const Range& range : rule.ipoib ? rule.pkeys : Ranges()) {
      for (std::uint64_t pkey = range.first; pkey <= range.last; ++pkey) {
        if (can_carry_ipoib(pkey)) continue;
        return Flaw{rule.line,
                    fmt::format("IPoIB needs a partition {:#06x} with two full members", pkey)};
      }
    }
  }
  return std::nullopt;
}

bool PathRules::can_carry_ipoib(std::uint64_t pkey) const {
  const auto partition = std::ranges::find(partitions_.list, pkey, &Partition::pkey);
  if (partition == partitions_.list.end()) return false;
  const auto is_full = [&](const EndPort& port) {
    return partition->membership_of(port) == Membership::full;
  };
  return std::ranges::count_if(subnet_.empty() ? likely_ports(*partition) : subnet_, is_full) >= 2;
}

bool PathRules::is_in(const EndPort& port, const PolicyGroup& group) const {
  const auto names_it = [&](const PortName& name) {
    return name.node == port.node && (name.number == port.number || port.number == 0);
  };
  const auto brings_it = [&](const Partition& partition) {
    return (is_within(group.pkeys, partition.pkey) || contains(group.partitions, partition.name)) &&
           partition.membership_of(port) != Membership::none;
  };
  return is_within(group.guids, port.guid) || contains(group.types, port.type) ||
         (group.self && port.runs_opensm) || std::ranges::any_of(group.ports, names_it) ||
         std::ranges::any_of(partitions_.list, brings_it);
}

bool PathRules::is_among(const EndPort& port, const std::vector<std::size_t>& groups) const {
  return groups.empty() || std::ranges::any_of(groups, [&](std::size_t place) {
           return is_in(port, policy_.groups[place]);
         });
}

bool PathRules::matches(const PolicyRule& rule, const PathQuery& query) const {
  return meets(rule.service_ids, query.service_id) && meets(rule.qos_classes, query.qos_class) &&
         meets(rule.pkeys, query.pkey) && is_among(query.source, rule.sources) &&
         is_among(query.destination, rule.destinations);
}

const Partition* PathRules::shared_partition(const EndPort& one, const EndPort& other,
                                             const Ranges& pkeys) const {
  const Partition* first = nullptr;
  for (const Partition& partition : partitions_.list) {
    if (!meets(pkeys, std::optional(partition.pkey)) || !partition.connects(one, other)) continue;
    // opensm sorts a port's keys as they are on the wire.
    if (first == nullptr || htobe16(partition.pkey) < htobe16(first->pkey)) first = &partition;
  }
  return first;
}

std::optional<int> PathRules::sl_of(const PathQuery& query) const {
  // Whoever asks, which is opensm's own host, must be able to reach both ends.
  const auto asker = std::ranges::find_if(subnet_, &EndPort::runs_opensm);
  const auto is_reached = [&](const EndPort& end) {
    return asker == subnet_.end() || asker->guid == end.guid ||
           shared_partition(*asker, end) != nullptr;
  };
  if (!is_reached(query.source) || !is_reached(query.destination)) return std::nullopt;
  const auto rule =
      std::ranges::find_if(policy_.rules, [&](const auto& one) { return matches(one, query); });
  Ranges pkeys = rule == policy_.rules.end() ? Ranges() : rule->level.pkeys;
  if (query.pkey) {
    if (!meets(pkeys, query.pkey)) return std::nullopt;
    pkeys = {{*query.pkey, *query.pkey}};
  }
  const Partition* partition = shared_partition(query.source, query.destination, pkeys);
  if (partition == nullptr) return std::nullopt;
  const int sl = rule == policy_.rules.end() ? partition->sl : rule->level.sl;
  return sl < kServiceLevels ? std::optional(sl) : std::nullopt;
}

std::optional<PathQuery> PathRules::sample_for(const PolicyRule& rule) const {
  constexpr std::uint64_t kLastQosClass = 0xfff;
  PathQuery query;
  if (!rule.service_ids.empty()) query.service_id = rule.service_ids[0].first;
  if (!rule.qos_classes.empty()) {
    query.qos_class =
        static_cast<std::uint16_t>(std::min(rule.qos_classes[0].first, kLastQosClass));
  }
  for (const Partition& partition : partitions_.list) {
    if (!meets(rule.pkeys, std::optional(partition.pkey))) continue;
    if (!rule.pkeys.empty()) query.pkey = partition.pkey;
    // A full member if there is one, and then not the port `other` if it can be helped.
    const auto best = [&](const std::vector<std::size_t>& groups, std::uint64_t other) {
      return std::ranges::max(subnet_, {}, [&](const EndPort& port) {
        return std::tuple(is_among(port, groups) ? partition.membership_of(port) : Membership::none,
                          port.guid != other, port.type == NodeType::adapter);
      });
    };
    query.source = best(rule.sources, 0);
    query.destination = best(rule.destinations, query.source.guid);
    if (matches(rule, query) && sl_of(query)) return query;
  }
  return std::nullopt;
}

std::vector<PathQuery> PathRules::sample_queries() const {
  if (subnet_.empty()) return {};
  std::vector<PolicyRule> rules = policy_.rules;
  for (const Partition& partition : partitions_.list) {
    if (partition.line > 0) rules.push_back({.pkeys = {{partition.pkey, partition.pkey}}});
  }
  std::vector<PathQuery> queries;
  for (const PolicyRule& rule : rules) {
    if (const auto query = sample_for(rule)) queries.push_back(*query);
  }
  return queries;
}

}  // namespace davit::ib
