#pragma once

#include "common/periodic_thread.h"
#include "daemon/clock_guard.h"
#include "daemon/fpga/catalog.h"
#include "daemon/fpga/shells/cluster_view.h"
#include "daemon/nodes/node_registry.h"
#include "daemon/settings.h"

namespace davit::manager {

// Carries out what the policy and the state machine decide. Thread-safe.
class ShellChanger {
 public:
  ShellChanger(Database& database, NodeRegistry& registry, const Catalog& catalog,
               batch::BatchSystem& batch, const Shared<Settings>& settings)
      : database_(database),
        registry_(registry),
        catalog_(catalog),
        batch_(batch),
        settings_(settings) {}

  void start();
  // At an administrator's word. Returns the operations' ids.
  Result<std::vector<std::int64_t>> flash(const Strings& nodes, const std::string& shell,
                                          const std::string& actor);
  // Only until the flash begins.
  Result<> cancel(std::int64_t id, const std::string& actor);
  // Why the job waits for a shell. Empty if it does not.
  std::string note_for(JobId job) const;

 private:
  // Returns how long to pause.
  Result<Duration> pass();
  Result<> look(ClusterView& cluster);
  Result<> move_on(ShellChange& change, NodeView view);
  Result<> carry_out(ShellAction act, const ShellChange& change, const NodeView& view);

  void tell_users(const ClusterView& cluster, const std::map<JobId, std::string>& notes);

  Database& database_;
  NodeRegistry& registry_;
  const Catalog& catalog_;
  batch::BatchSystem& batch_;
  const Shared<Settings>& settings_;
  Shared<std::map<JobId, std::string>> notes_;
  SystemClock clock_;
  ClockGuard clock_guard_{clock_};
  log::Outage outage_{"changing shells"};
  PeriodicThread thread_;
};

}  // namespace davit::manager
