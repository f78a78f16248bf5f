// Changes a fabric's tables and Davit's rules in the policy through opensm: all of them, or none.
#pragma once

#include <sys/types.h>

#include "ib_qos/fabric/mad.h"
#include "ib_qos/fabric/opensm.h"
#include "ib_qos/reports.h"

namespace davit::ib {

// The caller holds the lock of `state_dir`. These fail only while nothing has changed, or if the
// old file cannot be put back. `caller` is the parent that this process began with.
Result<ApplyReport> apply_tables(MadPort& mads, const Opensm& opensm, const Path& state_dir,
                                 const FabricOrder& order, pid_t caller);
// Takes a change whose process was killed to its end: the new tables, or else the old.
Result<ApplyReport> resume_change(MadPort& mads, const Opensm& opensm, const Path& state_dir,
                                  pid_t caller);

}  // namespace davit::ib
