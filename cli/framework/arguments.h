#pragma once

#include <optional>

#include "common/os/files.h"
#include "common/text.h"

namespace davit::cli {

// The command line. Each command reads the members that it declared in main.cpp.
struct Arguments {
  bool json = false;
  bool no_header = false;
  Path config;

  Strings nodes;  // Hostlists.
  Strings cards;  // HOSTLIST:INDEX.
  std::string firmware;
  Strings files;
  std::string reason;
  std::string description;
  std::string platform;
  std::string timeout = "24h";
  bool node_a_line = false;
  std::string accounts;
  std::string groups;
  std::string modules;
  std::string shell;
  std::uint32_t operation = 0;
  std::uint32_t at_once = 8;
  std::uint32_t max_failures = 0;
  bool all = false;
  bool list_modules = false;
  bool check_only = false;

  int card_count = 1;
  bool no_wait = false;
  std::string prolog_timeout = "10m";
  Strings command;

  std::optional<std::uint32_t> job;
  std::string since;
  std::string until;
  std::string by;
  bool changes = false;
  std::uint32_t limit = 100;
  bool watch = false;
  std::string interval = "2s";

  std::string folder;
  std::string role;
  int days = 0;
  bool force = false;
  std::string backup;
};

Result<> show_status(const Arguments& arguments);
Result<> list_events(const Arguments& arguments);
Result<> show_usage(const Arguments& arguments);

Result<> list_nodes(const Arguments& arguments);
Result<> show_nodes(const Arguments& arguments);
Result<> drain_nodes(const Arguments& arguments);
Result<> resume_nodes(const Arguments& arguments);
Result<> forget_nodes(const Arguments& arguments);
Result<> reprogram_nodes(const Arguments& arguments);
Result<> flash_nodes(const Arguments& arguments);

Result<> list_operations(const Arguments& arguments);
Result<> watch_operation(const Arguments& arguments);
Result<> cancel_operation(const Arguments& arguments);
Result<> roll_back_operation(const Arguments& arguments);

Result<> run_with_cards(const Arguments& arguments);
Result<> begin_job(const Arguments& arguments);
Result<> end_job(const Arguments& arguments);
Result<> print_job_environment(const Arguments& arguments);

Result<> list_cards(const Arguments& arguments);
Result<> drain_cards(const Arguments& arguments);
Result<> resume_cards(const Arguments& arguments);
Result<> reset_cards(const Arguments& arguments);

Result<> add_firmware(const Arguments& arguments);
Result<> list_firmware(const Arguments& arguments);
Result<> show_firmware(const Arguments& arguments);
Result<> remove_firmware(const Arguments& arguments);
Result<> sync_firmware(const Arguments& arguments);
Result<> limit_firmware(const Arguments& arguments);
Result<> list_suitable_firmware(const Arguments& arguments);

Result<> init_pki(const Arguments& arguments);
Result<> issue_credentials(const Arguments& arguments);
Result<> renew_credentials(const Arguments& arguments);
Result<> revoke_credentials(const Arguments& arguments);
Result<> list_credentials(const Arguments& arguments);

Result<> back_up(const Arguments& arguments);

}  // namespace davit::cli
