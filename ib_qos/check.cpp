#include "ib_qos/check.h"

#include <functional>

namespace davit::ib {
namespace {

// One kind of port under examination.
class PortCheck {
 public:
  PortCheck(const Tables& configured, const PortShape& shape)
      : configured_(configured), shape_(shape), programmed_(as_programmed(configured, shape)) {}

  Findings run() {
    check_starvation();
    check_folding();
    check_priority();
    check_entries("high", configured_.high, shape_.high_entries);
    check_entries("low", configured_.low, shape_.low_entries);
    return findings_;
  }

 private:
  // Adds a finding about the service levels for which `applies` holds, if there are any.
  void name_levels(Severity severity, const char* code, const std::function<bool(int)>& applies,
                   std::string_view trouble) {
    std::vector<int> levels;
    for (int sl = 0; sl < kServiceLevels; ++sl) {
      if (applies(sl)) levels.push_back(sl);
    }
    if (levels.empty()) return;
    findings_.push_back({severity, code, fmt::format("SL {} {}", ranges_text(levels), trouble)});
  }

  bool dropped(int sl) const { return programmed_.sl2vl.at(sl) == kDropLane; }
  bool moved(int sl) const { return programmed_.sl2vl.at(sl) != configured_.sl2vl.at(sl); }
  // Priority means nothing unless there is a lane that has to wait for it.
  bool preempts(int sl) const {
    const auto waits = [&](const ArbitrationEntry& entry) {
      return !has_weight(programmed_.high, entry.lane);
    };
    return is_strict(programmed_, shape_, programmed_.sl2vl.at(sl)) &&
           std::ranges::any_of(programmed_.low, waits);
  }

  void check_starvation() {
    name_levels(
        Severity::error, "starved",
        [&](int sl) { return !dropped(sl) && is_starved(programmed_, shape_, sl); },
        "would never be sent: no weight in either table");
    name_levels(
        Severity::warning, "dropped", [&](int sl) { return dropped(sl); },
        "would be dropped: mapped to VL15");
    name_levels(
        Severity::error, "sl0_starved",
        [&](int sl) { return sl == 0 && is_starved(programmed_, shape_, sl); },
        "gets nothing, and it carries all unmarked traffic, storage included");
  }

  void check_folding() {
    const std::string cause = fmt::format("the port has {}", counted(shape_.lanes, "lane"));
    name_levels(
        Severity::error, "stray_priority", [&](int sl) { return moved(sl) && preempts(sl); },
        "would get strict priority by accident: " + cause + ", and opensm masks higher VLs");
    name_levels(
        Severity::warning, "folded", [&](int sl) { return moved(sl) && !preempts(sl); },
        "would land on a lower VL than is written: " + cause);
  }

  void check_priority() {
    name_levels(
        Severity::warning, "sl0_priority", [&](int sl) { return sl == 0 && preempts(sl); },
        "has strict priority, and it carries all unmarked traffic, storage included");
    name_levels(
        Severity::warning, "unbounded_priority", [&](int sl) { return preempts(sl); },
        "can shut out the low table for as long as it sends: the high limit is 255");
  }

  void check_entries(std::string_view name, const Arbitration& table, int capacity) {
    const std::size_t room = usable_entries(capacity);
    Arbitration cut;
    Arbitration misplaced;
    for (std::size_t i = 0; i < table.size() && shape_.lanes > 1; ++i) {
      const bool exists = table[i].lane < shape_.lanes;
      if (table[i].weight > 0 && i >= room && exists) cut.push_back(table[i]);
      if (table[i].weight > 0 && i < room && !exists) misplaced.push_back(table[i]);
    }
    if (!cut.empty()) {
      findings_.push_back({Severity::warning, "truncated",
                           fmt::format("the {} table holds {} entries, so it loses {}", name, room,
                                       table_text(cut))});
    }
    if (!misplaced.empty()) {
      findings_.push_back({Severity::warning, "folded",
                           fmt::format("in the {} table, the weight of {} goes to lower VLs", name,
                                       table_text(misplaced))});
    }
  }

  const Tables& configured_;
  PortShape shape_;
  Tables programmed_;
  Findings findings_;
};

Findings check_one_sided(const FabricTables& configured) {
  const Tables untouched = tables_of({})[PortKind::adapter];
  const bool adapters = configured[PortKind::adapter] != untouched;
  const bool switches = configured[PortKind::switch_port] != untouched;
  const auto same_effect = as_programmed(configured[PortKind::adapter], {}) ==
                           as_programmed(configured[PortKind::switch_port], {});
  if (adapters == switches || same_effect) return {};
  return {{Severity::warning, "one_sided",
           fmt::format("{} keep opensm's default tables, so these hold on only a part of each path",
                       adapters ? "switch ports" : "adapters")}};
}

}  // namespace

bool has_error(const Findings& findings) {
  return std::ranges::count(findings, Severity::error, &Finding::severity) > 0;
}

void append(Findings& findings, const Findings& more) {
  for (const Finding& finding : more) {
    const auto first_warning = std::ranges::find(findings, Severity::warning, &Finding::severity);
    findings.insert(finding.severity == Severity::error ? first_warning : findings.end(), finding);
  }
}

Findings check_tables(const FabricTables& configured, const PortShape& adapter,
                      const PortShape& switch_port) {
  Findings findings = PortCheck(configured[PortKind::adapter], adapter).run();
  Findings on_switches = PortCheck(configured[PortKind::switch_port], switch_port).run();
  for (Finding& finding : findings) {
    const bool both = std::erase_if(on_switches, [&](const Finding& other) {
                        return other.message == finding.message;
                      }) > 0;
    if (!both) finding.message.insert(0, "on adapters, ");
  }
  for (Finding& finding : on_switches) finding.message.insert(0, "on switch ports, ");
  append(findings, on_switches);
  append(findings, check_one_sided(configured));
  return findings;
}

Findings check_routing(std::string_view routing_engine, Severity severity) {
  for (const std::string& engine : split(routing_engine, ", ")) {
    if (!contains(Strings{"torus-2QoS", "lash", "dfsssp", "nue", "dfp"}, engine)) continue;
    return {{severity, "routing",
             fmt::format("routing engine {} uses SLs and lanes to avoid deadlock, and {}", engine,
                         engine == "torus-2QoS" ? "writes its own tables in place of these"
                                                : "tables that merge them can bring it back")}};
  }
  return {};
}

Explanation explain_opensm_conf(std::string_view text, PortShape hardware) {
  Explanation result{.conf = parse_opensm_conf(text), .shape = hardware};
  result.shape.lanes = std::min(hardware.lanes, result.conf.most_lanes);
  const FabricTables configured = tables_of(result.conf.keys);
  for (const PortKind kind : kPortKinds) {
    result.programmed[kind] = as_programmed(configured[kind], result.shape);
  }

  const bool has_tables = !result.conf.keys.empty();
  if (!result.conf.enabled) {
    result.findings.push_back(
        {has_tables ? Severity::error : Severity::warning, "qos_off",
         R"(without "qos TRUE" (or opensm --qos), no table is written and ports keep what they have)"});
  }
  append(result.findings, check_lines(text));
  if (result.conf.enabled || has_tables) {
    append(result.findings, check_tables(configured, result.shape, result.shape));
    append(result.findings, check_routing(result.conf.routing_engine, Severity::warning));
  }
  return result;
}

}  // namespace davit::ib
