#include "cli/framework/client.h"
#include "cli/ib_qos/commands.h"
#include "cli/ib_qos/printing.h"
#include "davit/v1/qos.grpc.pb.h"
#include "rpc/qos_wire.h"

namespace davit::cli {
namespace {

// The manager has the deadlines that matter.
constexpr Duration kFabricPatience = 2h;

using QosStub = v1::QosService::Stub;

template <class T, class Method, class Request>
Result<T> ask_about_fabric(const Arguments& arguments, Method method, const Request& request) {
  T answer = rpc::from_wire<T>(TRY(call_as_admin(arguments, method, request, kFabricPatience)));
  if (arguments.json) print_json(answer);
  return answer;
}

Result<ib::Proposal> ask_for_plan(const Arguments& arguments) {
  return ask_about_fabric<ib::Proposal>(arguments, &QosStub::PlanTables, v1::PlanTablesRequest());
}

std::string shape_text(const ib::PortShape& shape) {
  return fmt::format("{}, {}+{} entries, MTU {}, {:g} Gb/s", counted(shape.lanes, "lane"),
                     shape.high_entries, shape.low_entries, shape.mtu, shape.megabits / 1000.0);
}

// Each vendor has its own commands for this.
void print_roce_needs(const Arguments& arguments, const ib::Plan& plan) {
  fmt::print(
      "\nFor RoCE, have switches and adapters trust DSCP, and give each class a queue with ECN,\n"
      "and with PFC if your network is lossless:\n");
  Table table({"CLASS", "TOS", "DSCP", "PRIORITY", "SCHEDULING"});
  for (const ib::PlannedClass& one : plan.classes) {
    const std::string share =
        one.asked_percent > 0 ? fmt::format("ETS {:.3g}%", one.asked_percent) : "-";
    table.add({one.name, std::to_string(one.tos), std::to_string(one.tos >> 2),
               std::to_string(one.tos >> 5), one.priority ? "strict" : share});
  }
  table.print(arguments);
}

void print_proposal(const Arguments& arguments, const ib::Proposal& proposal) {
  const ib::Plan& plan = proposal.plan;
  Table table({"CLASS", "SL", "VL", "ASKED", "SHARE", "WAIT", "SWITCH_SHARE", "SWITCH_WAIT"});
  for (const ib::PlannedClass& one : plan.classes) {
    const std::string share =
        one.asked_percent > 0 ? fmt::format("{:.3g}%", one.asked_percent) : "-";
    table.add({one.name + (one.is_default ? "*" : ""), std::to_string(one.sl),
               std::to_string(one.on_adapters.vl), one.priority ? "priority" : share,
               share_text(one.on_adapters), wait_text(one.on_adapters), share_text(one.on_switches),
               wait_text(one.on_switches)});
  }
  table.print(arguments);
  print_uses(arguments, proposal.site.uses);
  fmt::print("\nFor {}:\n", proposal.host ? "the ports that " + *proposal.host + " sees"
                                          : "assumed ports, since qos.subnet_managers is not set");
  print_field("adapters", shape_text(plan.adapter));
  print_field("switches", shape_text(plan.switch_port));
  fmt::print("\n# opensm.conf\n{}", ib::keys_text(plan.keys));
  if (const ib::SiteReport& site = proposal.site;
      !site.own_rules.empty() || site.own_rules_differ) {
    fmt::print(
        "\n# {}\n{}\n", site.policy_file,
        site.own_rules.empty() ? "# Davit's rules are removed." : join(site.own_rules, "\n"));
  }
  if (!proposal.licenses.empty()) {
    fmt::print("\n# slurm.conf\nLicenses={}\n", join(proposal.licenses, ","));
  }
  print_roce_needs(arguments, plan);
  if (proposal.fabric) {
    fmt::print("\nThe fabric against the plan: ");
    print_verdict(*proposal.fabric, proposal.unverified, false);
  }
  print_findings(plan.findings, "raw_tables");
}

Result<> conclude_apply(const Arguments& arguments, const ib::Proposal& proposal) {
  const ib::ApplyReport& report = *proposal.result;
  const bool done = report.cause.empty();
  if (!arguments.json) {
    fmt::print("\nWith the new tables: ");
    print_verdict(report.attempt, proposal.unverified, true);
    if (!done) fmt::print("After the rollback: ");
    if (!done) print_verdict(report.rollback, proposal.unverified, true);
    if (done) fmt::print("Done: {}\n", ib::outcome_text(report));
  }
  if (!done) return fail("{}", ib::outcome_text(report));
  if (!proposal.problems.empty()) return fail("{}", join(proposal.problems, "\n"));
  return {};
}

}  // namespace

Result<> plan_tables(const Arguments& arguments, const QosArguments& /*qos*/) {
  const auto proposal = TRY(ask_for_plan(arguments));
  if (!arguments.json) print_proposal(arguments, proposal);
  return fail_on_errors(proposal.plan.findings, " in the plan");
}

Result<> apply_tables(const Arguments& arguments, const QosArguments& qos) {
  v1::ApplyTablesRequest request;
  request.set_force(qos.force);
  const auto proposal =
      TRY(qos.dry_run || qos.verify_only
              ? ask_for_plan(arguments)
              : ask_about_fabric<ib::Proposal>(arguments, &QosStub::ApplyTables, request));
  if (!arguments.json) print_proposal(arguments, proposal);
  if (proposal.result) return conclude_apply(arguments, proposal);
  if (!qos.force) {
    TRY(fail_on_errors(proposal.plan.findings, ", so nothing was changed; --force goes past them"));
  }
  if (qos.dry_run && !qos.verify_only) return {};
  if (!proposal.fabric) return fail("there is no fabric to verify; set qos.subnet_managers");
  if (proposal.site.own_rules_differ)
    return fail("{} does not hold the planned rules; nothing was changed",
                proposal.site.policy_file);
  if (proposal.fabric->is_clean()) return {};
  return fail("{}\nnothing was changed; give these keys to whatever manages the subnet",
              ib::shortfall_text(*proposal.fabric, "the planned tables"));
}

Result<> verify_tables(const Arguments& arguments, const QosArguments& qos) {
  v1::VerifyTablesRequest request;
  request.set_repair(qos.repair);
  const auto result =
      TRY(ask_about_fabric<ib::Verification>(arguments, &QosStub::VerifyTables, request));
  if (!arguments.json) print_verdict(result.fabric, result.unverified, true);
  if (!arguments.json && result.paths.asked > 0) {
    fmt::print("{} asked of opensm: {} not as its files say\n", counted(result.paths.asked, "path"),
               result.paths.wrong.size());
  }
  for (const auto& [sl, ports] : result.open) {
    if (arguments.json) break;
    fmt::print("SL {} is enforced, and open for {}\n", sl,
               ports.empty() ? "no adapter" : ib::some_ports(ports));
  }
  if (result.is_clean()) return {};
  Strings lines = result.problems;
  if (!result.fabric.is_clean())
    lines.push_back(ib::shortfall_text(result.fabric, "the right tables"));
  return fail("{}", join(lines, "\n"));
}

}  // namespace davit::cli
