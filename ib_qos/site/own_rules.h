// The rules by which Davit puts storage in its classes. They stand between marks in
// qos-policy.conf, and every other byte there is the site's.
#pragma once

#include "common/result.h"
#include "ib_qos/site/partitions.h"
#include "ib_qos/site/report.h"

namespace davit::ib {

// Fails on traffic that has no such name, or is in two classes.
Result<> check_storage(const Storage& storage);
Ranges service_ids_of(const StorageClass& one);
// Null if there is none.
const StorageClass* class_of_ipoib(const Storage& storage);

struct OwnRules {
  std::string first;  // Service ids, which go before all of the site's rules.
  // IPoIB. A rule can tell it only by its P_Key, which other traffic has too, so this comes last.
  std::string last;
};
// Any policy overrides the partitions' SLs. So unless the site has one, the rules repeat those.
OwnRules own_rules_for(const Storage& storage, const Partitions& partitions, bool site_has_policy);

struct SitePolicy {
  std::string bytes;     // Without Davit's rules.
  std::string in_place;  // With empty lines for them, so that lines keep their numbers.
};
Result<SitePolicy> site_part_of(std::string_view policy);

}  // namespace davit::ib
