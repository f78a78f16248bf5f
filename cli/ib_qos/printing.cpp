#include "cli/ib_qos/printing.h"

namespace davit::cli {

void print_findings(const ib::Findings& findings, std::string_view file) {
  if (!findings.empty()) fmt::print("\n");
  for (const ib::Finding& finding : findings) {
    fmt::print("{}{}: {}\n", finding.line ? fmt::format("{}:{}: ", file, *finding.line) : "",
               finding.severity == ib::Severity::error ? "error" : "warning", finding.message);
  }
}

Result<> fail_on_errors(const ib::Findings& findings, std::string_view way_out) {
  const auto errors = std::ranges::count(findings, ib::Severity::error, &ib::Finding::severity);
  if (errors == 0) return {};
  return fail(ErrorKind::invalid, "{}{}", counted(errors, "error"), way_out);
}

void print_uses(const Arguments& arguments, const std::vector<ib::SlUse>& uses) {
  if (uses.empty()) return;
  fmt::print("\nThe site's own rules use these SLs:\n");
  Table table({"SL", "WHERE", "TRAFFIC"});
  for (const auto& [sl, place, traffic] : uses) table.add({std::to_string(sl), place, traffic});
  table.print(arguments);
}

void print_verdict(const ib::Verdict& verdict, const Strings& unverified, bool every_port) {
  const auto print_ports = [&](const ib::PortIds& ports) {
    if (!every_port) return fmt::print("    {}\n", ib::some_ports(ports));
    for (const ib::PortId& port : ports) fmt::print("    {}\n", port.text());
  };
  const std::size_t differing = ib::ports_of(verdict.differences).size();
  fmt::print("{} read: {} as expected, {} not, and {} more unread\n",
             counted(verdict.ports, "port"), verdict.ports - differing, differing,
             verdict.unread.size());
  for (const auto& [field, expected, found, ports] : verdict.differences) {
    fmt::print("  {} is {} in place of {} on {}:\n", field, found, expected,
               counted(ports.size(), "port"));
    print_ports(ports);
  }
  for (const auto& [port, cause] : verdict.unread)
    fmt::print("  unread: {}: {}\n", port.text(), cause);
  if (!verdict.repaired.empty()) {
    fmt::print("  written directly to {}:\n", counted(verdict.repaired.size(), "port"));
    print_ports(verdict.repaired);
  }
  if (!unverified.empty()) fmt::print("  unverified: {}\n", join(unverified, ", "));
}

std::string share_text(const ib::Forecast& forecast) {
  return forecast.strict ? "strict" : fmt::format("{:.1f}%", forecast.percent);
}

std::string wait_text(const ib::Forecast& forecast) {
  return forecast.worst_wait_us ? fmt::format("{:.2f}us", *forecast.worst_wait_us) : "unbounded";
}

}  // namespace davit::cli
