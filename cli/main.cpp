#include <unistd.h>
#include <CLI/CLI.hpp>

#include "cli/commands.h"
#include "cli/selection.h"
#include "common/clock.h"
#include "common/hostlist.h"
#include "common/layout.h"
#include "common/names.h"

namespace davit::cli {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;

// Makes what `parse` refuses a usage error.
template <class Parse>
CLI::Validator parses_as(Parse parse) {
  return {[parse](const std::string& text) {
            const auto parsed = parse(text);
            return parsed ? std::string() : parsed.error().message;
          },
          ""};
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", fmt::format("davit {}", version()));
    app_.require_subcommand(1)->fallthrough();
    app_.add_flag("--json", arguments_.json, "Print JSON");
    app_.add_flag("--noheader", arguments_.no_header, "Leave out the header of a table");
    app_.add_option("--config", arguments_.config, "Read this instead of /etc/davit/client.toml")
        ->envname("DAVIT_CONFIG")
        ->type_name("FILE");
    add(&app_, "status", "Sum up the cluster", show_status);
    add_node_commands(group("node", "List, drain and reprogram nodes"));
    add_card_commands(group("card", "List, drain and reset cards"));
    add_firmware_commands(group("fw", "Manage the firmware catalog"));
    add_event_command();
    add_pki_commands(group("pki", "Make the CA and credentials"));
    add(&app_, "slurm-config", "Print what Slurm's files need for the cards found",
        print_slurm_config);
    app_.add_subcommand("sandbox", "Run a private Slurm cluster with simulated cards");
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kExitUsage;
    }
    const Result<> done =
        chosen_ != nullptr ? chosen_(arguments_) : fail("put options after the word sandbox");
    if (done && std::fflush(stdout) == 0) return 0;
    for (const auto& line : split(done ? "cannot write the output" : done.error().message, "\n")) {
      fmt::print(stderr, "davit: {}\n", printable(line));
    }
    return kExitFailure;
  }

 private:
  CLI::App* group(const char* name, const char* help) {
    return app_.add_subcommand(name, help)->require_subcommand(1);
  }

  CLI::App* add(CLI::App* parent, const char* name, const char* help, Command command) {
    return parent->add_subcommand(name, help)->callback([this, command] { chosen_ = command; });
  }

  CLI::Option* take_nodes(CLI::App* command, const char* name = "nodes") {
    return command->add_option(name, arguments_.nodes, "A hostlist, such as n[1-4]")
        ->check(parses_as(expand_hostlist));
  }

  CLI::App* take_cards(CLI::App* command) {
    command->add_option("cards", arguments_.cards, "NODE:INDEX, such as n1:0 or n[1-4]:1")
        ->check(parses_as([](const std::string& text) { return parse_cards({text}); }))
        ->required();
    return command;
  }

  CLI::App* take_firmware(CLI::App* command, const char* name = "firmware") {
    command->add_option(name, arguments_.firmware, "NAME[@VERSION]")
        ->check(parses_as(FirmwareId::parse))
        ->required();
    return command;
  }

  CLI::App* take_reason(CLI::App* command) {
    command->add_option("--reason", arguments_.reason, "Why; everybody can read it")->required();
    return command;
  }

  CLI::App* take_timeout(CLI::App* command) {
    command->add_option("--timeout", arguments_.timeout, "Give up on a card after this long")
        ->check(parses_as(parse_duration))
        ->capture_default_str();
    return command;
  }

  void add_node_commands(CLI::App* node) {
    CLI::App* list =
        add(node, "list", "List nodes, with those that are alike on a line", list_nodes);
    take_nodes(list);
    list->add_flag("-N,--Node", arguments_.node_a_line, "One line for each node");
    take_nodes(add(node, "show", "Show all that is known of nodes", show_nodes))->required();
    take_nodes(take_reason(add(node, "drain", "Keep new jobs off nodes", drain_nodes)))->required();
    take_nodes(add(node, "resume", "Lift a drain that Davit made", resume_nodes))->required();
    CLI::App* reprogram =
        add(node, "reprogram", "Load a firmware on each card as its job ends", reprogram_nodes);
    take_nodes(take_timeout(take_firmware(reprogram, "--fw")))->required();
  }

  void add_card_commands(CLI::App* card) {
    take_nodes(add(card, "list", "List cards", list_cards));
    take_reason(take_cards(add(card, "drain", "Keep new jobs off cards", drain_cards)));
    take_cards(add(card, "resume", "Lift the drain of cards", resume_cards));
    take_timeout(
        take_cards(add(card, "reset", "Reset and test cards as their jobs end", reset_cards)));
  }

  void add_firmware_commands(CLI::App* fw) {
    CLI::App* add_one = take_firmware(add(fw, "add", "Add a firmware or a version", add_firmware));
    add_one->add_option("images", arguments_.files, "One xclbin for each platform")->required();
    add_one->add_option("--description", arguments_.description, "A line for fw list");
    add(fw, "list", "List the catalog", list_firmware);
    take_firmware(add(fw, "show", "Show a firmware's versions and images", show_firmware));
    take_firmware(add(fw, "remove", "Remove a version that no job needs", remove_firmware));
    add(fw, "inspect", "Check an image file and describe it; needs no cluster", inspect_image)
        ->add_option("file", arguments_.files, "An xclbin")
        ->required()
        ->expected(1);
  }

  void add_event_command() {
    CLI::App* events = add(&app_, "events", "Show the newest events", list_events);
    take_nodes(events, "-w,--nodes");
    events->add_option("-j,--job", arguments_.job, "Only this job's");
    events->add_option("--since", arguments_.since, "Only those of the last 30m, 2h, 7d, ...")
        ->check(parses_as(parse_duration));
    events->add_option("-n,--limit", arguments_.limit, "At most this many")
        ->check(CLI::Range(1, 50000))
        ->capture_default_str();
  }

  void add_pki_commands(CLI::App* pki) {
    CLI::App* init =
        add(pki, "init", "Make a CA, and the manager's and an admin's credential", init_pki);
    CLI::App* issue = add(pki, "issue", "Make credentials, one for each name", issue_credentials);
    for (CLI::App* command : {init, issue}) {
      command->add_option("folder", arguments_.folder, "The CA's folder")->required();
      command->add_option("--days", arguments_.days, "Lifetime of the credentials [730]")
          ->check(CLI::Range(1, 3650));
    }
    issue->add_option("role", arguments_.role, "Whose they are")
        ->check(CLI::IsMember({"agent", "admin", "manager"}))
        ->required();
    take_nodes(issue, "names")->required();
    issue->add_flag("--force", arguments_.force, "Replace credentials that exist");
  }

  CLI::App app_{"FPGAs and InfiniBand service levels as resources of a Slurm cluster", "davit"};
  Arguments arguments_;
  Command chosen_ = nullptr;
};

// As git does, so that a site can leave the sandbox uninstalled.
int hand_over(const char* name, char** arguments) {
  std::string program = Layout::of_this_program().program(name);
  arguments[0] = program.data();
  ::execv(program.c_str(), arguments);
  fmt::print(stderr, "davit: {}\n", fail_errno("cannot run {}", program).value().message);
  return kExitFailure;
}

}  // namespace
}  // namespace davit::cli

int main(int argc, char** argv) try {
  if (argc > 1 && std::string_view(argv[1]) == "sandbox") {
    return davit::cli::hand_over("davit-sandbox", argv + 1);
  }
  return davit::cli::CommandLine().run(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "davit: %s\n", error.what());
  return davit::cli::kExitFailure;
}
