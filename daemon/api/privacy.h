#pragma once

#include "daemon/slurm/site_rules.h"
#include "davit/v1/query.pb.h"

namespace davit::manager {

struct Viewer {
  uid_t user = 0;
  Strings groups;  // Those of the catalog's limits that the user is in.
};

// Leaves in the answer what this user may know: of a private firmware that is not for them only its
// name, version, description and limits, and of jobs and nodes what Slurm would show them.
void redact(v1::GetClusterResponse& cluster, const Viewer& viewer, const SiteRules::Values& rules);

}  // namespace davit::manager
