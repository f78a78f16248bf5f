#pragma once

#include "agent/settings.h"
#include "agent/state/node_store.h"
#include "common/periodic_thread.h"

namespace davit::agent {

// Keeps ordinary users off the XVC servers that the settings name, also after a reload of the
// host's firewall has dropped the rules.
class XvcGuard {
 public:
  // The rules are in place when it returns, unless they cannot be.
  XvcGuard(const Shared<Settings>& settings, NodeStore& store);

  void settings_changed() { thread_.wake(); }

 private:
  Duration step();

  const Shared<Settings>& settings_;
  NodeStore& store_;
  std::vector<fpga::XvcAddress> closed_;
  std::string failure_;
  PeriodicThread thread_;
};

}  // namespace davit::agent
