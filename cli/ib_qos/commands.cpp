#include "cli/ib_qos/commands.h"

#include "cli/commands/commands.h"
#include "common/clock.h"
#include "common/hostlist.h"

namespace davit::cli {

void add_ib_qos_commands(CommandSpec root) {
  const auto given = std::make_shared<QosArguments>();
  const CommandSpec qos = root.group("qos", "Plan, apply and verify InfiniBand service classes");
  const auto add = [&](const char* name, const char* help, auto* run) {
    return qos.command(name, help,
                       [=](const Arguments& arguments) { return run(arguments, *given); });
  };

  const CommandSpec check = add(
      "check", "Explain an opensm.conf and name its mistakes; needs no cluster", check_opensm_conf);
  check.option("file", given->file, "An opensm.conf").required();
  check.option("--policy", given->policy, "A qos-policy.conf [the one that opensm would read]");
  check.option("--partitions", given->partitions,
               "A partitions.conf [the one that opensm would read]");
  check.option("--vls", given->lanes, "The ports' data lanes")
      .one_of({"1", "2", "4", "8", "15"})
      .shows_default();
  check.option("--entries", given->entries, "The size of the ports' arbitration tables [8]")
      .within(1, 64);

  add("plan", "Show the tables for the classes, and what they would change", plan_tables);

  const CommandSpec apply =
      add("apply", "Have opensm program the planned tables, and read them back", apply_tables);
  apply.flag("--dry-run", given->dry_run, "Show the plan and change nothing");
  apply.flag("--force", given->force, "Go on despite errors");
  apply.flag("--verify-only", given->verify_only,
             "Change nothing, and fail unless the fabric has the plan");

  add("verify", "Read every port, and name those that have drifted", verify_tables)
      .flag("--repair", given->repair, "Write what opensm.conf says to those ports");

  add("ports", "Show nodes' own ports, lane by lane", list_ports)
      .option("nodes", given->names, "Hostlists")
      .parses_as(expand_hostlist);

  const CommandSpec probe =
      add("probe", "Run classes against each other with MPI, beside the prediction", probe_classes);
  probe.option("classes", given->names, "Names or SLs [all classes]");
  probe.option("--conf", given->file, "Predict from this opensm.conf, and ask no daemon");
  probe.option("--time", given->time, "Of each measurement")
      .parses_as(parse_duration)
      .shows_default();
}

}  // namespace davit::cli
