#include <unistd.h>

#include <algorithm>
#include <array>

#include "cli/commands/commands.h"
#include "cli/doctor/command.h"
#include "common/os/layout.h"

namespace davit::cli {
namespace {

// As with git, these are programs of their own, so that a site can leave them uninstalled.
constexpr std::array<std::pair<const char*, const char*>, 2> kOtherPrograms{{
    {"rtc", "Run and steer a real-time control loop"},
    {"sandbox", "Run a private Slurm cluster with simulated cards"},
}};

void declare(CommandSpec root) {
  add_status_command(root);
  add_why_command(root);
  add_node_commands(root.group("node", "List, drain and reprogram nodes"));
  add_card_commands(root.group("card", "List, drain and reset cards"));
  add_firmware_commands(root.group("fw", "Manage the firmware catalog"));
  add_catalog_commands(root.group("fw"));
  add_zone_commands(root);
  add_operation_commands(root.group("op", "Follow and stop long work on cards"));
  add_job_commands(root);
  add_event_command(root);
  add_usage_command(root);
  add_pki_commands(root.group("pki", "Make, renew and revoke credentials"));
  add_backup_command(root);
  add_slurm_config_command(root);
  add_fpga_commands(root);
  doctor::Checks domain_checks;
#ifdef DAVIT_HAS_IB_QOS
  add_ib_qos_commands(root);
  domain_checks.emplace_back("opensm", doctor::check_opensm);
#endif
#ifdef DAVIT_HAS_CKPT
  add_ckpt_commands(root);
  domain_checks.emplace_back("criu", doctor::check_criu);
#endif
  add_doctor_command(root, domain_checks);
  // Only for the help: main() hands them over before the line is parsed.
  for (const auto& [name, help] : kOtherPrograms) root.group(name, help);
}

// Skips the options that all commands share.
int first_word(int argc, char** argv) {
  int at = 1;
  while (at < argc && argv[at][0] == '-') at += std::string_view(argv[at]) == "--config" ? 2 : 1;
  return at;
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
  const int word = first_word(argc, argv);
  for (const auto& [name, help] : kOtherPrograms) {
    if (word >= argc || std::string_view(argv[word]) != name) continue;
    std::rotate(argv + 1, argv + word, argv + word + 1);
    return hand_over(argv + 1);
  }
  return run_command_line("davit",
                          "FPGAs, service levels, checkpoints and control loops in a Slurm cluster",
                          argc, argv, declare);
} catch (const std::exception& error) {
  std::fprintf(stderr, "davit: %s\n", error.what());
  return 1;
}
