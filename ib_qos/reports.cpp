#include "ib_qos/reports.h"

namespace davit::ib {

Verdict judge(const Survey& survey, const Expectation& expected, const Strings& unverifiable) {
  return {survey.ports_read(), compare(survey, expected, unverifiable), survey.unread};
}

std::string shortfall_text(const Verdict& verdict, std::string_view tables) {
  PortIds unread;
  for (const UnreadPort& one : verdict.unread) unread.push_back(one.port);
  const PortIds differing = ports_of(verdict.differences);
  Strings parts;
  if (!differing.empty()) {
    parts.push_back(fmt::format("{} without {}: {}", counted(differing.size(), "port"), tables,
                                some_ports(differing)));
  }
  if (!unread.empty()) {
    parts.push_back(fmt::format("{} could not be read: {}", counted(unread.size(), "port"),
                                some_ports(unread)));
  }
  return join(parts, "; ");
}

std::string outcome_text(const ApplyReport& report) {
  const std::string ports = counted(report.attempt.ports, "port");
  const std::string paths = report.paths.asked == 0
                                ? ""
                                : fmt::format(", and opensm gave the right SL to {}",
                                              counted(report.paths.asked, "path"));
  if (report.outcome == ApplyOutcome::unchanged) return ports + " had these tables already" + paths;
  if (report.outcome == ApplyOutcome::applied)
    return "applied, and read back from " + ports + paths;
  if (report.outcome == ApplyOutcome::rolled_back) {
    return "rolled back to the old tables. The cause: " + report.cause;
  }
  return fmt::format("opensm.conf was put back, but the rollback is not whole: {}. The cause: {}",
                     shortfall_text(report.rollback, "the old tables"), report.cause);
}

}  // namespace davit::ib
