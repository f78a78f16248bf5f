// Options that several commands take, so that they read and fail alike.
#pragma once

#include "cli/framework/command_spec.h"
#include "cli/framework/selection.h"
#include "common/clock.h"
#include "common/hostlist.h"
#include "common/model/names.h"

namespace davit::cli {

inline constexpr const char* kOperationTimeout = "24h";

inline OptionSpec take_nodes(const CommandSpec& command, Strings& hostlists,
                             const char* name = "nodes") {
  return command.option(name, hostlists, "A hostlist, such as n[1-4]").parses_as(expand_hostlist);
}

inline void take_cards(const CommandSpec& command, Strings& cards) {
  command.option("cards", cards, "NODE:INDEX, such as n1:0 or n[1-4]:1")
      .parses_as([](const std::string& text) { return parse_cards({text}); })
      .required();
}

inline void take_firmware(const CommandSpec& command, std::string& firmware,
                          const char* name = "firmware") {
  command.option(name, firmware, "NAME[@VERSION]").parses_as(FirmwareId::parse).required();
}

inline void take_reason(const CommandSpec& command, std::string& reason) {
  command.option("--reason", reason, "Why; everybody can read it").required();
}

inline void take_timeout(const CommandSpec& command, std::string& timeout) {
  command.option("--timeout", timeout, "Give up on a card after this long")
      .parses_as(parse_duration)
      .shows_default();
}

// As a job asks for them.
inline void take_job_firmware(const CommandSpec& command, std::string& firmware,
                              std::string& modules) {
  command.option("--fpga-fw", firmware, "NAME[@VERSION]").parses_as(FirmwareId::parse);
  command.option("--fpga-module", modules, "A[,B]");
}

}  // namespace davit::cli
