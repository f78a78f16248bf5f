// What a subnet manager's host tells of the files that give traffic its SLs: qos-policy.conf and
// partitions.conf.
#pragma once

#include "common/text.h"
#include "ib_qos/finding.h"

namespace davit::ib {

// The traffic that an administrator has put in a class.
struct StorageClass {
  std::string name;
  int sl = 0;
  Strings traffic;  // Each is "lustre", "ipoib", a service id, or a range of those.
};
using Storage = std::vector<StorageClass>;

// Traffic that the site's own files put on an SL.
struct SlUse {
  int sl = 0;
  std::string place;  // FILE:LINE.
  std::string traffic;
};

struct SiteReport {
  std::vector<SlUse> uses;  // As they are once QoS is on and the policy has `own_rules`.
  Findings findings;
  std::string policy_file;
  Strings own_rules;  // The lines that Davit wants in the policy.
  bool own_rules_differ = false;
};

// opensm's answers to path queries, against what its files say.
struct PathVerdict {
  std::size_t asked = 0;
  Strings wrong;
};

}  // namespace davit::ib
