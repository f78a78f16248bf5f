// Reads the files beside opensm.conf, and says what traffic they put on which SL.
#pragma once

#include "ib_qos/opensm_conf.h"
#include "ib_qos/site/path_rules.h"
#include "ib_qos/site/report.h"

namespace davit::ib {

struct SiteFile {
  std::string path;
  std::string text;   // Empty if there is no such file.
  std::string error;  // If not empty, why it cannot be read.
};

struct SiteFiles {
  SiteFile policy;
  SiteFile partitions;
  bool nvidia = false;
  int sm_sl = 0;

  PathRules rules(Subnet subnet) const;
};
SiteFiles read_site_files(const OpensmConf& conf);

// Of the files as they are. `subnet` is empty if it is not known.
SiteReport report_on(const SiteFiles& files, const Subnet& subnet);
// Of the site's own lines, once the policy has Davit's rules for `storage` and no others.
SiteReport report_on(const SiteFiles& files, const Subnet& subnet, const Storage& storage);
// That policy. Fails if opensm would not take those rules from it.
Result<std::string> policy_with(const SiteFiles& files, const Subnet& subnet,
                                const Storage& storage);

}  // namespace davit::ib
