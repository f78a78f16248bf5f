#pragma once

#include <map>

#include "agent/state/node_store.h"
#include "batch/batch_system.h"
#include "common/mutex.h"

namespace davit::agent {

// Whose each job on this node is. It remembers, so that a running job's calls to the agent do not
// depend on the batch system's controller. Thread-safe.
class JobOwners {
 public:
  JobOwners(const NodeStore& store, batch::BatchSystem& batch, std::string node)
      : store_(store), batch_(batch), node_(std::move(node)) {}

  // From a job's prolog to its epilog.
  void remember(JobId job, uid_t user);
  void forget(JobId job);

  // Fails with `denied` unless the job is the user's, or with the batch system's error.
  Result<> check(JobId job, uid_t user);

 private:
  bool is_known_owner(JobId job, uid_t user) const;

  const NodeStore& store_;
  batch::BatchSystem& batch_;
  const std::string node_;
  mutable Mutex mutex_;
  std::map<JobId, uid_t> owners_ DAVIT_GUARDED_BY(mutex_);
};

}  // namespace davit::agent
