// Asks opensm for paths, as Lustre, IPoIB and rdma_cm do.
#pragma once

#include "ib_qos/fabric/mad.h"
#include "ib_qos/site/site_files.h"

namespace davit::ib {

// Whether opensm gives the SLs that its files say. `mads` is on opensm's own port.
Result<PathVerdict> prove_paths(MadPort& mads, const SiteFiles& files, const Subnet& subnet);

}  // namespace davit::ib
