#pragma once

#include "ib_qos/plan.h"

namespace davit::manager {

// The table [qos] of manager.toml.
struct QosSettings {
  ib::QosPolicy policy;
  // With none, Davit never looks at the fabric, and classes are only names for service levels.
  Strings subnet_managers;
  bool verify_only = false;
  Strings unverifiable;
  Duration verify_interval = 10min;
  bool repair = false;
  Duration apply_timeout = 1min;
};

QosSettings read_qos_settings(ConfigTable& root);

}  // namespace davit::manager
