// What the CLI, the manager and the agents tell each other.
#pragma once

#include "ib_qos/plan.h"
#include "ib_qos/reports.h"

namespace davit::ib {

struct ClassList {
  Classes classes;
  // Whether jobs of a class run only on nodes whose ports carry it.
  bool checks_ports = false;
  std::optional<PortContent> adapter;  // What one node's adapter holds, if that was asked for.
  bool read_only = false;  // Whether Davit may write to no port, not even to clear a counter.
  // The levels that nothing but jobs use. Absent while the manager cannot tell.
  std::optional<LevelMask> closable;
  bool operator==(const ClassList&) const = default;
};

struct NodePorts {
  std::string node;
  std::string error;  // If not empty, why the ports are not known.
  std::vector<OwnPort> ports;
  Strings carried;
  std::map<std::string, std::string> not_carried;  // The cause, by class.
  std::string fence_error;  // If not empty, why enforced classes cannot be opened and closed.
  Strings fence_repairs;    // What this look found changed, and put right.
};

struct Proposal {
  Plan plan;
  Strings licenses;                 // What slurm.conf needs for the classes' limits.
  std::optional<std::string> host;  // The one that read the fabric.
  std::optional<Verdict> fabric;    // As it was, against the plan.
  Strings unverified;
  bool verify_only = false;
  std::optional<ApplyReport> result;  // Absent unless a change was tried.
  Strings problems;
  SiteReport site;
};

struct Verification {
  std::string host;
  Verdict fabric;
  Strings unverified;
  Strings problems;  // Those that are not about a port.
  PathVerdict paths;
  std::vector<OpenLevel> open;

  bool is_clean() const { return fabric.is_clean() && problems.empty(); }
};

}  // namespace davit::ib
