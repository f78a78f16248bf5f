#pragma once

#include <atomic>

#include "common/mutex.h"
#include "common/periodic_thread.h"
#include "daemon/domain.h"
#include "daemon/ib_qos/fabric_control.h"
#include "ib_qos/calls.h"

namespace davit::manager {

// Lets one plan, apply or verify run at a time, logs their events, and verifies on a timer.
// Thread-safe.
class FabricSupervisor {
 public:
  FabricSupervisor(DomainContext context, const Shared<QosSettings>& settings);

  ib::ClassList classes() const;
  // With what some node's adapter holds.
  ib::ClassList classes_with_adapter() const;
  // Has the agents read their ports now, which also brings their features up to date. No nodes
  // stand for all.
  Result<std::vector<ib::NodePorts>> read_ports(const Strings& nodes, Instant deadline) const;

  Result<ib::Proposal> plan();
  Result<ib::Proposal> apply(bool force, const std::string& actor,
                             const AgentCalls::Cancelled& cancelled);
  // The timer's has no actor.
  Result<ib::Verification> verify(bool repair, const std::string& actor,
                                  const AgentCalls::Cancelled& cancelled);

  void settings_changed() { verifier_.wake(); }
  void measure(Metrics& metrics) const;

 private:
  // What the subnet managers' files allowed, when these levels were to be enforced.
  struct Clearance {
    ib::LevelMask enforced = 0;
    std::optional<ib::LevelMask> closable;
  };

  void take_clearance(const FabricControl& control, const QosSettings& settings);
  // Returns false if the files could not be read.
  bool announce_enforcement(const QosSettings& settings);
  Duration verify_when_due();

  const DomainContext context_;
  const Shared<QosSettings>& settings_;
  Mutex fabric_;
  Strings troubles_ DAVIT_GUARDED_BY(fabric_);
  Shared<Clearance> clearance_;
  ib::LevelMask announced_ = 0;
  Instant last_verified_ = now();
  std::atomic<bool> drifted_ = false;
  std::atomic<WallTime> verified_at_;
  PeriodicThread verifier_;
};

}  // namespace davit::manager
