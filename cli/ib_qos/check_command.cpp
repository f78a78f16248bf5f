#include <numeric>

#include "cli/ib_qos/commands.h"
#include "cli/ib_qos/printing.h"

namespace davit::cli {
namespace {

constexpr std::array kJobPorts{ib::PortKind::adapter, ib::PortKind::switch_port};

Json explanation_json(const ib::Explanation& read) {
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
  return {{"enabled", read.conf.enabled}, {"vls", read.shape.lanes}, {"service_levels", levels},
          {"adapter", adapter},           {"switch", switch_port},   {"findings", read.findings}};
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
  const bool alike = read.programmed[kJobPorts[0]] == read.programmed[kJobPorts[1]];
  for (const ib::PortKind kind : std::span(kJobPorts).first(alike ? 1 : 2)) {
    const ib::Tables& tables = read.programmed[kind];
    fmt::print("{}On {} with {}{}:\n", kind == kJobPorts[0] ? "" : "\n",
               alike ? "adapters and switch ports" : ib::plural_name(kind),
               counted(read.shape.lanes, "lane"), read.conf.enabled ? "" : ", if QoS were on");
    print_field("sl2vl", ib::table_text(tables.sl2vl));
    print_field("vlarb_high", ib::table_text(tables.high));
    print_field("vlarb_low", ib::table_text(tables.low));
    print_field("high_limit", std::to_string(tables.high_limit));
    print_lanes(arguments, tables, read.shape);
  }
}

}  // namespace

Result<> check_opensm_conf(const Arguments& arguments, const QosArguments& qos) {
  const std::string text = TRY(read_file(qos.file));
  // opensm does not skip a byte order mark, so the check must see it.
  TRY(about(qos.file, plain_text(text)));
  const int entries = qos.entries > 0 ? qos.entries : std::max(qos.lanes, 8);
  const ib::Explanation read = ib::explain_opensm_conf(text, {qos.lanes, entries, entries});
  if (arguments.json) {
    print_json(explanation_json(read));
  } else {
    print_explanation(arguments, read);
    print_findings(read.findings, qos.file);
  }
  return fail_on_errors(read.findings, " in " + qos.file);
}

}  // namespace davit::cli
