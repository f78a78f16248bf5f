// From classes to opensm's keys.
#pragma once

#include "ib_qos/arbiter.h"
#include "ib_qos/check.h"
#include "ib_qos/classes.h"
#include "ib_qos/survey.h"

namespace davit::ib {

struct QosPolicy {
  Classes classes;
  int high_limit = kUnlimited;
  std::string raw_tables;  // Lines of opensm.conf. If there are any, they replace planned tables.
  bool operator==(const QosPolicy&) const = default;
};

// Reads the keys of `qos` that say what the tables should be.
QosPolicy read_policy(ConfigTable& qos);

struct PlannedClass {
  std::string name;
  int sl = 0;
  bool priority = false;
  bool is_default = false;
  double asked_percent = 0;  // Zero for a priority class, and with raw tables.
  Forecast on_adapters;
  Forecast on_switches;
  int tos = 0;
};

struct Plan {
  TableKeys keys;
  // The least that the ports have room for, and the slowest link.
  PortShape adapter;
  PortShape switch_port;
  std::vector<PlannedClass> classes;
  Findings findings;
};

// Plans for ports of the default shape if `fabric` is empty. Fails if no tables can be made at
// all; tables that fall short come with an error among the findings.
Result<Plan> make_plan(const QosPolicy& policy, const Survey& fabric);

}  // namespace davit::ib
