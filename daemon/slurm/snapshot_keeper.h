#pragma once

#include "common/mutex.h"
#include "common/os/accounts.h"
#include "daemon/domain.h"
#include "daemon/fpga/catalog.h"
#include "daemon/nodes/node_registry.h"
#include "daemon/settings.h"
#include "daemon/slurm/repair_policy.h"
#include "daemon/slurm/site_rules.h"

namespace davit::manager {

// Keeps the file true from which davit.lua learns what can be asked for. Thread-safe.
class SnapshotKeeper {
 public:
  SnapshotKeeper(NodeRegistry& registry, Catalog& catalog, const SiteRules& site_rules,
                 const Shared<Settings>& settings, const Domains& domains, const Clock& clock)
      : registry_(registry),
        catalog_(catalog),
        site_rules_(site_rules),
        settings_(settings),
        domains_(domains),
        clock_(clock) {}

  // What only Slurm knows. It outlasts an outage of Slurm.
  void note_nodes(const SlurmNodes& slurm, const std::vector<Node>& presumed);
  // Works it out again only after a change, or when it is old.
  Result<> keep();
  Result<> write_anew();

 private:
  std::string limit_lines(const std::map<std::string, Limits>& limits) DAVIT_REQUIRES(mutex_);

  NodeRegistry& registry_;
  Catalog& catalog_;
  const SiteRules& site_rules_;
  const Shared<Settings>& settings_;
  const Domains& domains_;
  const Clock& clock_;

  Mutex mutex_;
  std::string text_ DAVIT_GUARDED_BY(mutex_);
  std::string slurm_lines_ DAVIT_GUARDED_BY(mutex_);
  std::vector<Node> presumed_ DAVIT_GUARDED_BY(mutex_);
  std::uint64_t generation_ DAVIT_GUARDED_BY(mutex_) = 0;
  Instant expires_ DAVIT_GUARDED_BY(mutex_);
  std::map<std::string, Group> groups_ DAVIT_GUARDED_BY(mutex_);
  Instant groups_expire_ DAVIT_GUARDED_BY(mutex_);
};

}  // namespace davit::manager
