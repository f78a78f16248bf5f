#include "ib_qos/finding.h"

#include <algorithm>

namespace davit::ib {

bool has_error(const Findings& findings) {
  return std::ranges::count(findings, Severity::error, &Finding::severity) > 0;
}

void append(Findings& findings, const Findings& more) {
  for (const Finding& finding : more) {
    const auto first_warning = std::ranges::find(findings, Severity::warning, &Finding::severity);
    findings.insert(finding.severity == Severity::error ? first_warning : findings.end(), finding);
  }
}

}  // namespace davit::ib
