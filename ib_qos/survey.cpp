#include "ib_qos/survey.h"

#include <fmt/format.h>

#include <map>

namespace davit::ib {

std::string PortId::text() const { return fmt::format(R"("{}"[{}] {:#018x})", node, number, guid); }

std::string some_ports(const PortIds& ports) {
  constexpr std::size_t kShown = 4;
  Strings names;
  for (const PortId& port : std::span(ports).first(std::min(kShown, ports.size()))) {
    names.push_back(port.text());
  }
  if (ports.size() > kShown) names.push_back(fmt::format("and {} more", ports.size() - kShown));
  return join(names, ", ");
}

std::size_t Survey::ports_read() const {
  std::size_t count = 0;
  for (const PortGroup& group : groups) count += group.ports.size();
  return count;
}

Differences compare(const PortContent& found, const Tables& expected, const Strings& unverifiable) {
  Differences differences;
  const auto note = [&](const char* field, const auto& wanted, const auto& held) {
    if (wanted == held || contains(unverifiable, field)) return;
    if constexpr (std::is_same_v<decltype(held), const int&>) {
      differences.push_back({field, std::to_string(wanted), std::to_string(held)});
    } else {
      differences.push_back({field, table_text(wanted), table_text(held)});
    }
  };
  // opensm writes the map of a switch's own port twice, from two sets of keys, and which of them
  // stays depends on its cache. No job's traffic passes there.
  if (found.kind != PortKind::switch_management) note("sl2vl", expected.sl2vl, found.tables.sl2vl);
  for (const LaneMap& map : found.other_maps) note("sl2vl", expected.sl2vl, map);
  // A port with one lane has no arbiter.
  if (found.shape.lanes == 1) return differences;
  note("vlarb_high", expected.high, found.tables.high);
  note("vlarb_low", expected.low, found.tables.low);
  note("high_limit", expected.high_limit, found.tables.high_limit);
  return differences;
}

Expectation expect_configured(const FabricTables& configured) {
  return [configured](const PortId&, const PortContent& port) {
    return as_programmed(configured[port.kind], port.shape);
  };
}

Expectation expect_as_in(const Survey& earlier) {
  std::map<PortId, Tables> held;
  for (const auto& [content, ports] : earlier.groups) {
    for (const PortId& port : ports) held[port] = content.tables;
  }
  return [held = std::move(held)](const PortId& port, const PortContent&) {
    const auto found = held.find(port);
    return found == held.end() ? std::nullopt : std::optional(found->second);
  };
}

Differences compare(const Survey& survey, const Expectation& expected,
                    const Strings& unverifiable) {
  std::map<std::array<std::string, 3>, PortIds> alike;
  for (const auto& [content, ports] : survey.groups) {
    for (const PortId& port : ports) {
      const auto tables = expected(port, content);
      if (!tables) continue;
      for (const Difference& difference : compare(content, *tables, unverifiable)) {
        alike[{difference.field, difference.expected, difference.found}].push_back(port);
      }
    }
  }
  Differences differences;
  for (auto& [what, ports] : alike) {
    std::ranges::sort(ports);
    differences.push_back({what[0], what[1], what[2], std::move(ports)});
  }
  return differences;
}

PortIds ports_of(const Differences& differences) {
  PortIds ports;
  for (const Difference& difference : differences) {
    ports.insert(ports.end(), difference.ports.begin(), difference.ports.end());
  }
  std::ranges::sort(ports);
  ports.erase(std::unique(ports.begin(), ports.end()), ports.end());
  return ports;
}

}  // namespace davit::ib
