#pragma once

#include <memory>

#include "common/clock.h"
#include "common/os/files.h"
#include "common/text.h"

namespace davit::sim {

inline constexpr int kMostNodes = 32;
inline constexpr int kMostCards = 8;
// Where slurmctld runs. It has a host name of its own, so that it listens on loopback.
inline constexpr const char* kHeadHost = "head";

class Domain;

// A sandbox's folder, and what was decided when it was made.
struct Sandbox {
  Path dir;
  int nodes = 2;
  int cards = 2;
  int cgroup_version = 0;
  bool with_davit = true;
  bool with_accounting = false;
  int slot = 0;    // Gives its ports and device numbers. No other running sandbox has it.
  std::string id;  // Names its cgroups. No other sandbox ever has it.

  std::vector<std::shared_ptr<Domain>> parts;  // Not stored.

  static Result<Sandbox> load(const Path& dir);
  Result<> save() const;
  Path marker() const { return dir / "sandbox.json"; }

  Strings node_names() const;
  // From 1.
  Result<int> node_number(const std::string& name) const;

  static constexpr int kSlots = 300;
  static constexpr int kPortsInASlot = 40;
  int slurmctld_port() const { return 20000 + (slot * kPortsInASlot); }
  int slurmd_port(int node) const { return slurmctld_port() + node; }
  int manager_port() const { return slurmctld_port() + kPortsInASlot - 1; }
  int second_manager_port() const { return manager_port() - 2; }
  int slurmdbd_port() const { return manager_port() - 3; }

  Path etc(std::string_view name) const { return dir / "etc" / name; }
  Path log(const std::string& process) const { return dir / "log" / (process + ".log"); }
  Path run(std::string_view name) const { return dir / "run" / name; }
  Path checkpoint_store() const { return run("davit") / "cache"; }  // As a node sees it.
  Path node_dir(const std::string& node) const { return dir / node; }
  Path library(std::string_view name) const { return dir / "lib" / name; }
};

}  // namespace davit::sim
