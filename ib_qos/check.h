// Names what is wrong with a QoS configuration.
#pragma once

#include "ib_qos/finding.h"
#include "ib_qos/opensm_conf.h"

namespace davit::ib {

// Lines that opensm reads otherwise than they are meant. No value of another key is ever quoted,
// since the file holds secrets.
Findings check_lines(std::string_view text);

// What the tables do to traffic on adapters and switch ports of these shapes.
Findings check_tables(const FabricTables& configured, const PortShape& adapter,
                      const PortShape& switch_port, const PortShape& switch_link);

// For every engine that is not known to leave service levels and lanes alone.
Findings check_routing(std::string_view routing_engine, Severity severity);

// Whether one of these engines is known to need them.
bool routing_needs_lanes(std::string_view routing_engine);

// For those of `levels` that an adaptive routing engine is told to leave out.
Findings check_adaptive_routing(const OpensmConf& conf, const std::vector<int>& levels);

struct Explanation {
  OpensmConf conf;
  PortShape shape;          // The hardware's, within max_op_vls.
  PortShape link_shape;     // The same, between switches.
  FabricTables programmed;  // If QoS is off, what would be programmed were it on.
  Findings findings;        // Errors first.

  const PortShape& shape_of(PortKind kind) const {
    return kind == PortKind::switch_link ? link_shape : shape;
  }
};
// `conf` is what `text` says, with whatever opensm's command line overrides.
Explanation explain_opensm_conf(std::string_view text, const OpensmConf& conf, PortShape hardware);
Explanation explain_opensm_conf(std::string_view text, PortShape hardware);

}  // namespace davit::ib
