#pragma once

#include "cli/framework/arguments.h"

namespace davit::cli::checkpoints {

struct Options {
  std::string prefix;
  std::string name;
  std::string job = "*";
  bool clean = false;

  std::string after;
  std::uint32_t checkpoints = 0;
  bool remove = false;
  bool show = false;

  bool migrate = false;
  Strings hostlists;
  std::string reason;
  std::string timeout = "10m";
  std::string signal;
  std::string requeue_after;

  Strings command;
  std::string every;
  std::optional<std::uint32_t> continued_job;
};

Result<> list_datasets(const Arguments& arguments, const Options& options);
Result<> verify_datasets(const Arguments& arguments, const Options& options);
Result<> halt_job(const Arguments& arguments, const Options& options);
Result<> scavenge_node(const Arguments& arguments, const Options& options);
Result<> run_program(const Arguments& arguments, const Options& options);
Result<> drain_and_migrate(const Arguments& arguments, const Options& options);

}  // namespace davit::cli::checkpoints
