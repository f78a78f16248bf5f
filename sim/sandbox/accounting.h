// Real slurmdbd on real MariaDB, for `davit sandbox up --accounting`.
#pragma once

#include "sim/sandbox/domain.h"

namespace davit::sim {

// Lines for slurm.conf.
Strings accounting_settings(const Sandbox& sandbox);
Result<> prepare_accounting(const Sandbox& sandbox);
// In the order in which they start. None for a sandbox without accounting.
std::vector<Daemon> accounting_daemons(const Sandbox& sandbox);

}  // namespace davit::sim
