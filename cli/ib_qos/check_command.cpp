#include <numeric>

#include "cli/ib_qos/commands.h"
#include "cli/ib_qos/printing.h"
#include "ib_qos/check_uses.h"
#include "ib_qos/fabric/opensm.h"
#include "ib_qos/site/site_files.h"

namespace davit::cli {
namespace {

Json explanation_json(const ib::Explanation& read, const ib::SiteReport& site) {
  const ib::Tables& adapter = read.programmed[ib::PortKind::adapter];
  const ib::Tables& switch_port = read.programmed[ib::PortKind::switch_port];
  Json levels;
  for (int sl = 0; sl < ib::kServiceLevels; ++sl) {
    levels.push_back({{"sl", sl},
                      {"vl", adapter.sl2vl.at(sl)},
                      {"starved", ib::is_starved(adapter, read.shape, sl)},
                      {"switch_vl", switch_port.sl2vl.at(sl)},
                      {"switch_starved", ib::is_starved(switch_port, read.shape, sl)}});
  }
  return {{"enabled", read.conf.enabled},
          {"vls", read.shape.lanes},
          {"service_levels", levels},
          {"adapter", adapter},
          {"switch", switch_port},
          {"findings", read.findings},
          {"switch_link", read.programmed[ib::PortKind::switch_link]},
          {"uses", site.uses}};
}

// A line for each lane that some service level uses.
void print_lanes(const Arguments& arguments, const ib::Tables& tables, const ib::PortShape& shape) {
  std::array<int, ib::kServiceLevels> all{};
  std::iota(all.begin(), all.end(), 0);
  std::map<int, std::vector<int>> by_lane;
  for (const int sl : all) by_lane[tables.sl2vl.at(sl)].push_back(sl);
  Table table({"VL", "SL", "SHARE", "WAIT"});
  for (const auto& [lane, levels] : by_lane) {
    const ib::Forecast forecast = ib::forecast(tables, shape, all, levels[0]);
    const char* nothing = lane == ib::kDropLane ? "dropped" : "starved";
    table.add({std::to_string(lane), ib::ranges_text(levels),
               ib::is_starved(tables, shape, levels[0]) ? nothing : share_text(forecast),
               wait_text(forecast)});
  }
  table.print(arguments);
}

void print_explanation(const Arguments& arguments, const ib::Explanation& read) {
  using enum ib::PortKind;
  const bool alike = read.programmed[adapter] == read.programmed[switch_port];
  for (const ib::PortKind kind : ib::kDataPortKinds) {
    const ib::Tables& tables = read.programmed[kind];
    if (kind == switch_port && alike) continue;
    if (kind == switch_link && tables == read.programmed[switch_port]) continue;
    fmt::print("{}On {} with {}{}:\n", kind == adapter ? "" : "\n",
               kind == adapter && alike ? "adapters and switch ports" : ib::plural_name(kind),
               counted(read.shape_of(kind).lanes, "lane"),
               read.conf.enabled ? "" : ", if QoS were on");
    print_field("sl2vl", ib::table_text(tables.sl2vl));
    print_field("vlarb_high", ib::table_text(tables.high));
    print_field("vlarb_low", ib::table_text(tables.low));
    print_field("high_limit", std::to_string(tables.high_limit));
    print_lanes(arguments, tables, read.shape_of(kind));
  }
}

// Only a plan knows the classes, and so whether a priority is meant.
ib::Findings site_findings(const ib::Explanation& read, const ib::SiteReport& site) {
  const ib::Plan tables{read.conf.keys, read.shape, read.shape};
  ib::Findings all = site.findings;
  ib::append(all, ib::check_uses(site.uses, {}, tables.keys, tables));
  ib::Findings kept;
  for (ib::Finding& finding : all) {
    if (finding.code == "use_priority" || finding.code == "unreadable")
      finding.severity = ib::Severity::warning;
    if (finding.code != "use_unclassed") ib::append(kept, {finding});
  }
  return kept;
}

}  // namespace

Result<> check_opensm_conf(const Arguments& arguments, const QosArguments& qos) {
  const std::string text = TRY(read_file(qos.file));
  // opensm does not skip a byte order mark, so the check must see it.
  TRY(about(qos.file, plain_text(text)));
  const int entries = qos.entries > 0 ? qos.entries : std::max(qos.lanes, 8);
  ib::OpensmConf conf = ib::Opensm(qos.file).interpret(text);
  for (const auto& [given, file] : {std::pair(&qos.policy, &conf.policy_file),
                                    std::pair(&qos.partitions, &conf.partitions_file)}) {
    if (given->empty()) continue;
    TRY(read_file(*given));  // To opensm, one that is missing is just empty.
    *file = *given;
  }
  ib::Explanation read = ib::explain_opensm_conf(text, conf, {qos.lanes, entries, entries});
  const ib::SiteReport site = ib::report_on(ib::read_site_files(conf), {});
  ib::append(read.findings, site_findings(read, site));
  if (arguments.json) {
    print_json(explanation_json(read, site));
  } else {
    print_explanation(arguments, read);
    print_uses(arguments, site.uses);
    print_findings(read.findings, qos.file);
  }
  return fail_on_errors(
      read.findings,
      " in " + qos.file + (ib::has_error(site.findings) ? " and the files beside it" : ""));
}

}  // namespace davit::cli
