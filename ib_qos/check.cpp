#include "ib_qos/check.h"

#include <functional>
#include <numeric>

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
  bool preempts(int sl) const { return ib::preempts(programmed_, shape_, sl); }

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

Findings check_tables(const FabricTables& configured, const PortShape& adapter,
                      const PortShape& switch_port, const PortShape& switch_link) {
  Findings findings = PortCheck(configured[PortKind::adapter], adapter).run();
  Findings on_switches = PortCheck(configured[PortKind::switch_port], switch_port).run();
  Findings on_links = PortCheck(configured[PortKind::switch_link], switch_link).run();
  std::erase_if(on_links, [&](const Finding& one) {
    return std::ranges::count(on_switches, one.message, &Finding::message) > 0;
  });
  for (Finding& finding : on_links) finding.message.insert(0, "on links between switches, ");
  for (Finding& finding : findings) {
    const bool both = std::erase_if(on_switches, [&](const Finding& other) {
                        return other.message == finding.message;
                      }) > 0;
    if (!both) finding.message.insert(0, "on adapters, ");
  }
  for (Finding& finding : on_switches) finding.message.insert(0, "on switch ports, ");
  append(findings, on_switches);
  append(findings, on_links);
  append(findings, check_one_sided(configured));
  return findings;
}

bool routing_needs_lanes(std::string_view routing_engine) {
  return std::ranges::any_of(split(routing_engine, ", \t"), [](const std::string& engine) {
    return contains(Strings{"torus-2QoS", "lash", "dfsssp", "nue", "dfp"}, engine);
  });
}

Findings check_routing(std::string_view routing_engine, Severity severity) {
  // no_fallback is an option, which stands among the engines.
  const Strings harmless{"minhop",   "updn", "dnup", "ftree", "ar_updn",
                         "ar_ftree", "dor",  "sssp", "file",  "no_fallback"};
  for (const std::string& engine : split(routing_engine, ", \t")) {
    if (contains(harmless, engine)) continue;
    const char* trouble =
        "is not known to leave SLs and lanes alone; if it needs them, other tables can deadlock "
        "the fabric";
    if (engine == "torus-2QoS") {
      trouble = "uses SLs and lanes to avoid deadlock, and writes its own tables in place of these";
    } else if (routing_needs_lanes(engine)) {
      trouble =
          "uses SLs and lanes to avoid deadlock, and tables that merge them can bring it back";
    }
    return {{severity, "routing", fmt::format("routing engine {} {}", engine, trouble)}};
  }
  return {};
}

Findings check_adaptive_routing(const OpensmConf& conf, const std::vector<int>& levels) {
  const std::uint32_t mask = conf.adaptive_levels.value_or(0);
  if (mask == 0 || conf.routing_engine.find("ar_") == std::string::npos) return {};
  std::vector<int> left_out;
  std::ranges::copy_if(levels, std::back_inserter(left_out),
                       [&](int sl) { return (mask >> sl & 1) == 0; });
  if (left_out.empty()) return {};
  std::ranges::sort(left_out);
  return {{Severity::warning, "not_adaptive",
           fmt::format("ar_sl_mask {:#06x} gives SL {} no adaptive routing, so UCX fails there if "
                       "UCX_IB_AR_ENABLE is yes",
                       mask, ranges_text(left_out))}};
}

Explanation explain_opensm_conf(std::string_view text, PortShape hardware) {
  return explain_opensm_conf(text, parse_opensm_conf(text), hardware);
}

Explanation explain_opensm_conf(std::string_view text, const OpensmConf& conf, PortShape hardware) {
  Explanation result{.conf = conf, .shape = hardware, .link_shape = hardware};
  result.shape.lanes = std::min(hardware.lanes, conf.most_lanes);
  result.link_shape.lanes = std::min(hardware.lanes, conf.most_lanes_between_switches);
  const FabricTables configured = tables_of(conf.keys);
  for (const PortKind kind : kPortKinds) {
    result.programmed[kind] = as_programmed(configured[kind], result.shape_of(kind));
  }

  const bool has_tables = !result.conf.keys.empty();
  if (!result.conf.enabled) {
    result.findings.push_back(
        {has_tables ? Severity::error : Severity::warning, "qos_off",
         R"(without "qos TRUE" (or opensm --qos), no table is written and ports keep what they have)"});
  }
  append(result.findings, check_lines(text));
  if (parse_opensm_conf(text).keys != conf.keys) {
    result.findings.push_back(
        {Severity::warning, "no_effect",
         "the opensm that runs here ignores qos_sw2sw_*, which are NVIDIA's"});
  }
  if (result.conf.enabled || has_tables) {
    append(result.findings,
           check_tables(configured, result.shape, result.shape, result.link_shape));
    append(result.findings, check_routing(result.conf.routing_engine, Severity::warning));
    std::vector<int> all(kServiceLevels);
    std::iota(all.begin(), all.end(), 0);
    append(result.findings, check_adaptive_routing(conf, all));
  }
  return result;
}

}  // namespace davit::ib
