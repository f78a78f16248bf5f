#include <unistd.h>

#include <array>

#include "cli/doctor/command.h"
#include "cli/framework/command_spec.h"
#include "cli/framework/selection.h"
#include "cli/framework/time_argument.h"
#include "common/clock.h"
#include "common/hostlist.h"
#include "common/model/names.h"
#include "common/os/layout.h"

namespace davit::cli {
namespace {

// As with git, these are programs of their own, so that a site can leave them uninstalled.
constexpr std::array<std::pair<const char*, const char*>, 2> kOtherPrograms{{
    {"rtc", "Run and steer a real-time control loop"},
    {"sandbox", "Run a private Slurm cluster with simulated cards"},
}};

class Declarations {
 public:
  Declarations(CommandSpec root, Arguments& arguments) : arguments_(arguments) {
    add_status_command(root);
    add_node_commands(root.group("node", "List, drain and reprogram nodes"));
    add_card_commands(root.group("card", "List, drain and reset cards"));
    add_firmware_commands(root.group("fw", "Manage the firmware catalog"));
    add_operation_commands(root.group("op", "Follow and stop long work on cards"));
    add_job_commands(root);
    add_event_command(root);
    add_usage_command(root);
    add_pki_commands(root.group("pki", "Make, renew and revoke credentials"));
    add_backup_command(root);
  }

 private:
  OptionSpec take_nodes(CommandSpec command, const char* name = "nodes") {
    return command.option(name, arguments_.nodes, "A hostlist, such as n[1-4]")
        .parses_as(expand_hostlist);
  }

  CommandSpec take_cards(CommandSpec command) {
    command.option("cards", arguments_.cards, "NODE:INDEX, such as n1:0 or n[1-4]:1")
        .parses_as([](const std::string& text) { return parse_cards({text}); })
        .required();
    return command;
  }

  CommandSpec take_firmware(CommandSpec command, const char* name = "firmware") {
    command.option(name, arguments_.firmware, "NAME[@VERSION]")
        .parses_as(FirmwareId::parse)
        .required();
    return command;
  }

  CommandSpec take_reason(CommandSpec command) {
    command.option("--reason", arguments_.reason, "Why; everybody can read it").required();
    return command;
  }

  CommandSpec take_timeout(CommandSpec command) {
    command.option("--timeout", arguments_.timeout, "Give up on a card after this long")
        .parses_as(parse_duration)
        .shows_default();
    return command;
  }

  void add_node_commands(CommandSpec node) {
    const CommandSpec list =
        node.command("list", "List nodes, with those that are alike on a line", list_nodes);
    take_nodes(list);
    list.flag("-N,--Node", arguments_.node_a_line, "One line for each node");
    take_nodes(node.command("show", "Show all that is known of nodes", show_nodes)).required();
    take_nodes(take_reason(node.command("drain", "Keep new jobs off nodes", drain_nodes)))
        .required();
    take_nodes(node.command("resume", "Lift a drain that Davit made", resume_nodes)).required();
    take_nodes(node.command("forget", "Remove nodes that are gone for good", forget_nodes))
        .required();
    const CommandSpec reprogram =
        node.command("reprogram", "Load a firmware on each card as its job ends", reprogram_nodes);
    take_nodes(take_timeout(take_firmware(reprogram, "--fw"))).required();
    reprogram.option("--at-once", arguments_.at_once, "Nodes at a time; 0 for all").shows_default();
    reprogram
        .option("--max-failures", arguments_.max_failures,
                "Begin no node after more cards have failed")
        .shows_default();
    const CommandSpec flash =
        node.command("flash", "Change the shell of nodes, with a reboot", flash_nodes);
    take_nodes(flash).required();
    flash.option("--shell", arguments_.shell, "One of manager.toml's").required();
  }

  void add_card_commands(CommandSpec card) {
    take_nodes(card.command("list", "List cards", list_cards));
    take_reason(take_cards(card.command("drain", "Keep new jobs off cards", drain_cards)));
    take_cards(card.command("resume", "Lift the drain of cards", resume_cards));
    take_timeout(
        take_cards(card.command("reset", "Reset and test cards as their jobs end", reset_cards)));
  }

  void add_firmware_commands(CommandSpec fw) {
    const CommandSpec add =
        take_firmware(fw.command("add", "Add a firmware or a version", add_firmware));
    add.option("images", arguments_.files, "One image for each platform").required();
    take_limits(add).option("--modules", arguments_.modules,
                            "A[,B]: what it offers, if not its kernels");
    add.option("--platform", arguments_.platform,
               "The shell that it runs on, for an image that names none, such as a .pdi");
    add.option("--description", arguments_.description, "A line for fw list");
    fw.command("list", "List the catalog", list_firmware)
        .flag("-m,--modules", arguments_.list_modules, "Show modules in place of descriptions");
    take_firmware(fw.command("show", "Show a firmware's versions and images", show_firmware));
    take_firmware(fw.command("remove", "Remove a version that no job needs", remove_firmware));
    const CommandSpec sync =
        fw.command("sync", "Add the firmware packages in a folder", sync_firmware);
    sync.option("folder", arguments_.folder, "Such as a git checkout").required();
    sync.flag("--check", arguments_.check_only, "Only check the packages; needs no cluster");
    const CommandSpec limit =
        take_limits(fw.command("limit", "Say who may use a firmware", limit_firmware));
    limit.option("name", arguments_.firmware, "All its versions are meant")
        .parses_as([](const std::string& name) { return check_name("firmware name", name); })
        .required();
    limit.flag("--everybody", arguments_.all, "Lift the limits");
    take_wish(
        fw.command("find", "Print the firmwares that would serve a job", list_suitable_firmware));
  }

  CommandSpec take_limits(CommandSpec command) {
    command.option("--accounts", arguments_.accounts, "A[,B]: only for jobs of these accounts");
    command.option("--groups", arguments_.groups, "A[,B]: or for members of these groups");
    return command;
  }

  CommandSpec take_wish(CommandSpec command) {
    command.option("--fpga-fw", arguments_.firmware, "NAME[@VERSION]").parses_as(FirmwareId::parse);
    command.option("--fpga-module", arguments_.modules, "A[,B]");
    return command;
  }

  void add_operation_commands(CommandSpec op) {
    op.command("list", "List the running operations", list_operations)
        .flag("-a,--all", arguments_.all, "Also those that ended in the last week");
    for (const CommandSpec& command :
         {op.command("watch", "Follow one to its end", watch_operation),
          op.command("cancel", "Stop one", cancel_operation),
          take_timeout(op.command("rollback", "Undo a reprogramming", roll_back_operation))}) {
      command.option("id", arguments_.operation, "See: davit op list").required();
    }
  }

  void add_job_commands(CommandSpec root) {
    const CommandSpec run = take_wish(root.command(
        "run", "Run a command with cards, on a host without a batch system", run_with_cards));
    run.option("--cards", arguments_.card_count, "How many").within(1, 256).shows_default();
    run.flag("--no-wait", arguments_.no_wait, "Fail if they are taken");
    run.option("command", arguments_.command, "Put -- before it").required();
    const CommandSpec job = root.group("job", "For the scripts of a batch system other than Slurm");
    const CommandSpec begin = job.command("begin", "Lease and program a job's cards", begin_job);
    begin.option("--timeout", arguments_.prolog_timeout, "Send the job back after this long")
        .parses_as(parse_duration)
        .shows_default();
    for (const CommandSpec& command :
         {begin, job.command("end", "Release them", end_job),
          job.command("env", "Print the job's variables, for eval", print_job_environment)}) {
      command.option("id", arguments_.job, "The job's number").required();
    }
  }

  void add_status_command(CommandSpec root) {
    const CommandSpec status = root.command("status", "Sum up the cluster", show_status);
    status.flag("--watch", arguments_.watch, "Show it anew whenever it changes");
    status.option("--interval", arguments_.interval, "How often --watch looks")
        .parses_as([](const std::string& text) -> Result<> {
          if (TRY(parse_duration(text)) < 100ms) return fail("must be at least 100ms");
          return {};
        })
        .shows_default();
  }

  void add_usage_command(CommandSpec root) {
    const CommandSpec usage =
        root.command("usage", "Show card hours, loads and wait by user and firmware", show_usage);
    usage.option("--by", arguments_.by, "Sum up by only one of them").one_of({"user", "firmware"});
    usage.option("--since", arguments_.since, "From 7d ago, 2026-01-01, 2026-01-01T08:00, ...")
        .parses_as(parse_moment);
    usage.option("--until", arguments_.until, "Up to such a time").parses_as(parse_moment);
  }

  void add_event_command(CommandSpec root) {
    const CommandSpec events = root.command("events", "Show the newest events", list_events);
    take_nodes(events, "-w,--nodes");
    events.option("-j,--job", arguments_.job, "Only this job's");
    events
        .option("--since", arguments_.since,
                "Only those of the last 30m, 2h, 7d, ..., or since 2026-01-01")
        .parses_as(parse_moment);
    events.flag("--changes", arguments_.changes, "Only what administrators did");
    events.option("--by", arguments_.by, "Only what this administrator did");
    events.option("-n,--limit", arguments_.limit, "At most this many")
        .within(1, 50000)
        .shows_default();
  }

  void add_pki_commands(CommandSpec pki) {
    const CommandSpec init =
        pki.command("init", "Make a CA, and the manager's and an admin's credential", init_pki);
    const CommandSpec issue =
        pki.command("issue", "Make credentials, one for each name", issue_credentials);
    const CommandSpec renew = pki.command(
        "renew", "Extend credentials; agents fetch theirs from the manager", renew_credentials);
    for (const CommandSpec& command : {init, issue, renew}) {
      command.option("folder", arguments_.folder, "The CA's folder").required();
      command.option("--days", arguments_.days, "Lifetime of the credentials [730]")
          .within(1, 3650);
    }
    for (const CommandSpec& command : {issue, renew}) {
      command.option("role", arguments_.role, "Whose they are")
          .one_of({"agent", "admin", "manager"})
          .required();
      take_nodes(command, "names").required();
    }
    issue.flag("--force", arguments_.force, "Replace credentials that exist");
    const CommandSpec revoke =
        pki.command("revoke", "Have the manager refuse credentials for good", revoke_credentials);
    revoke.option("credentials", arguments_.files, "Each a file, or a key from pki list")
        .required();
    revoke.option("--reason", arguments_.reason, "Why, for the event log");
    pki.command("list", "List the credentials that the manager knows of", list_credentials);
  }

  void add_backup_command(CommandSpec root) {
    const CommandSpec backup =
        root.command("backup", "Copy the manager's database and images to a file", back_up);
    backup.option("file", arguments_.backup, "For davitd --restore").required();
    backup.flag("--force", arguments_.force, "Replace the file if it exists");
    backup.flag("--check", arguments_.check_only, "Only check the file; needs no cluster");
  }

  Arguments& arguments_;
};

void declare(CommandSpec root, Arguments& arguments) {
  const Declarations own(root, arguments);
  add_slurm_config_command(root);
  add_fpga_commands(root);
#ifdef DAVIT_HAS_IB_QOS
  add_ib_qos_commands(root);
  add_doctor_command(root, doctor::check_opensm);
#else
  add_doctor_command(root, nullptr);
#endif
#ifdef DAVIT_HAS_CKPT
  add_ckpt_commands(root);
#endif
  for (const auto& other : kOtherPrograms) {
    root.command(other.first, other.second, [&other](const Arguments&) -> Result<> {
      return fail("put options after the word {}", other.first);
    });
  }
}

int hand_over(char** arguments) {
  std::string program = Layout::of_this_program().program(std::string("davit-") + arguments[0]);
  arguments[0] = program.data();
  ::execv(program.c_str(), arguments);
  fmt::print(stderr, "davit: {}\n", fail_errno("cannot run {}", program).value().message);
  return 1;
}

}  // namespace
}  // namespace davit::cli

int main(int argc, char** argv) try {
  using namespace davit::cli;
  for (const auto& [name, help] : kOtherPrograms) {
    if (argc > 1 && std::string_view(argv[1]) == name) return hand_over(argv + 1);
  }
  return run_command_line("davit",
                          "FPGAs, service levels, checkpoints and control loops in a Slurm cluster",
                          argc, argv, declare);
} catch (const std::exception& error) {
  std::fprintf(stderr, "davit: %s\n", error.what());
  return 1;
}
