// Names what is wrong with a QoS configuration.
#pragma once

#include "ib_qos/opensm_conf.h"

namespace davit::ib {

enum class Severity { warning, error };

struct Finding {
  Severity severity = Severity::warning;
  std::string code;  // For scripts. The manual lists them.
  std::string message;
  std::optional<int> line;
};
using Findings = std::vector<Finding>;

bool has_error(const Findings& findings);
// Keeps errors before warnings.
void append(Findings& findings, const Findings& more);

// Lines that opensm reads otherwise than they are meant. No value of another key is ever quoted,
// since the file holds secrets.
Findings check_lines(std::string_view text);

// What the tables do to traffic on adapters and switch ports of these shapes.
Findings check_tables(const FabricTables& configured, const PortShape& adapter,
                      const PortShape& switch_port);

// For the engines that need service levels or lanes to keep the fabric from deadlock.
Findings check_routing(std::string_view routing_engine, Severity severity);

struct Explanation {
  OpensmConf conf;
  PortShape shape;          // The hardware's, within max_op_vls.
  FabricTables programmed;  // If QoS is off, what would be programmed were it on.
  Findings findings;        // Errors first.
};
Explanation explain_opensm_conf(std::string_view text, PortShape hardware);

}  // namespace davit::ib
