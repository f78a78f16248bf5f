#include <unistd.h>

#include <array>

#include "cli/command_spec.h"
#include "cli/selection.h"
#include "common/clock.h"
#include "common/hostlist.h"
#include "common/layout.h"
#include "common/names.h"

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
    root.command("status", "Sum up the cluster", show_status);
    add_node_commands(root.group("node", "List, drain and reprogram nodes"));
    add_card_commands(root.group("card", "List, drain and reset cards"));
    add_firmware_commands(root.group("fw", "Manage the firmware catalog"));
    add_event_command(root);
    add_pki_commands(root.group("pki", "Make the CA and credentials"));
    root.command("slurm-config", "Print what Slurm's files need for the cards found",
                 print_slurm_config);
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
    const CommandSpec reprogram =
        node.command("reprogram", "Load a firmware on each card as its job ends", reprogram_nodes);
    take_nodes(take_timeout(take_firmware(reprogram, "--fw"))).required();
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
    add.option("--description", arguments_.description, "A line for fw list");
    fw.command("list", "List the catalog", list_firmware);
    take_firmware(fw.command("show", "Show a firmware's versions and images", show_firmware));
    take_firmware(fw.command("remove", "Remove a version that no job needs", remove_firmware));
#ifndef DAVIT_HAS_FPGA
    fw.command("inspect", "Check an image file and describe it; needs no cluster", inspect_image)
        .option("file", arguments_.files, "An xclbin")
        .required();
#endif
  }

  void add_event_command(CommandSpec root) {
    const CommandSpec events = root.command("events", "Show the newest events", list_events);
    take_nodes(events, "-w,--nodes");
    events.option("-j,--job", arguments_.job, "Only this job's");
    events.option("--since", arguments_.since, "Only those of the last 30m, 2h, 7d, ...")
        .parses_as(parse_duration);
    events.option("-n,--limit", arguments_.limit, "At most this many")
        .within(1, 50000)
        .shows_default();
  }

  void add_pki_commands(CommandSpec pki) {
    const CommandSpec init =
        pki.command("init", "Make a CA, and the manager's and an admin's credential", init_pki);
    const CommandSpec issue =
        pki.command("issue", "Make credentials, one for each name", issue_credentials);
    for (const CommandSpec& command : {init, issue}) {
      command.option("folder", arguments_.folder, "The CA's folder").required();
      command.option("--days", arguments_.days, "Lifetime of the credentials [730]")
          .within(1, 3650);
    }
    issue.option("role", arguments_.role, "Whose they are")
        .one_of({"agent", "admin", "manager"})
        .required();
    take_nodes(issue, "names").required();
    issue.flag("--force", arguments_.force, "Replace credentials that exist");
  }

  Arguments& arguments_;
};

void declare(CommandSpec root, Arguments& arguments) {
  const Declarations own(root, arguments);
#ifdef DAVIT_HAS_FPGA
  add_fpga_commands(root);
#endif
#ifdef DAVIT_HAS_IB_QOS
  add_ib_qos_commands(root);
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
