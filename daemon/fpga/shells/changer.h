#pragma once

#include "common/periodic_thread.h"
#include "daemon/fpga/catalog.h"
#include "daemon/fpga/shells/cluster_view.h"
#include "daemon/nodes/node_registry.h"
#include "daemon/settings.h"

namespace davit::manager {

// Carries out what the policy and the state machine decide. Thread-safe.
class ShellChanger {
 public:
  ShellChanger(Database& database, Registry& registry, const Catalog& catalog,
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

 private:
  // Returns how long to pause.
  Result<Duration> pass();
  Result<> look(Survey& survey) const;
  Result<> move_on(ShellChange& change, Sight sight);
  Result<> carry_out(Act act, const ShellChange& change, const Sight& sight);

  void tell_users(const Survey& survey, const std::map<JobId, std::string>& notes);

  Database& database_;
  Registry& registry_;
  const Catalog& catalog_;
  batch::BatchSystem& batch_;
  const Shared<Settings>& settings_;
  log::Outage outage_{"changing shells"};
  Worker worker_;
};

}  // namespace davit::manager
