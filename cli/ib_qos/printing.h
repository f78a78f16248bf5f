// The pieces that several qos commands print.
#pragma once

#include "cli/framework/output.h"
#include "ib_qos/json.h"

namespace davit::cli {

// As a compiler does, with `file` and the line in front where a finding has one.
void print_findings(const ib::Findings& findings, std::string_view file);
Result<> fail_on_errors(const ib::Findings& findings, std::string_view way_out);

void print_uses(const Arguments& arguments, const std::vector<ib::SlUse>& uses);

// Every port, by name, or only a few of each kind of difference.
void print_verdict(const ib::Verdict& verdict, const Strings& unverified, bool every_port);

std::string share_text(const ib::Forecast& forecast);
std::string wait_text(const ib::Forecast& forecast);

}  // namespace davit::cli
