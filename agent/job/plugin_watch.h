#pragma once

#include "agent/settings.h"
#include "agent/state/node_store.h"
#include "common/periodic_thread.h"

namespace davit::agent {

// Without the plugin no job gets its cards, so the node would take the whole queue and fail it.
// This keeps the cards out of service while Slurm's files here do not name the plugin.
class PluginWatch {
 public:
  // Looks once before it returns.
  PluginWatch(Path slurm_conf, NodeStore& store, const Shared<Settings>& settings);
  void look_again() { thread_.wake(); }

 private:
  Duration look();

  const Path slurm_conf_;
  NodeStore& store_;
  const Shared<Settings>& settings_;
  bool missing_ = false;
  PeriodicThread thread_;
};

}  // namespace davit::agent
