#pragma once

#include "batch/batch_system.h"
#include "common/periodic_thread.h"
#include "daemon/store/database.h"

namespace davit::manager {

// The settings of Slurm that decide who may see and use what. They are stored, so that they hold
// when the manager starts while slurmctld is down. Any thread may read them; one may refresh them.
class SiteRules {
 public:
  struct Values {
    bool enforces_accounts = false;
    bool private_jobs = true;
    bool private_nodes = false;

    bool operator==(const Values&) const = default;
  };

  SiteRules(Database& database, batch::BatchSystem& batch);

  Values get() const { return values_.get(); }
  // Asks Slurm. Returns whether they have changed.
  Result<bool> refresh();

 private:
  Database& database_;
  batch::BatchSystem& batch_;
  Shared<Values> values_;
};

}  // namespace davit::manager
