#include "daemon/ib_qos/settings.h"

#include "common/hostlist.h"

namespace davit::manager {

QosSettings read_qos_settings(ConfigTable& root) {
  ConfigTable qos = root.table("qos");
  QosSettings settings{ib::read_policy(qos)};
  std::string hostlist;
  qos.read("subnet_managers", hostlist);
  qos.read("verify_only", settings.verify_only);
  qos.read("unverifiable", settings.unverifiable);
  qos.read("verify_interval", settings.verify_interval);
  qos.read("repair", settings.repair);
  qos.read("apply_timeout", settings.apply_timeout);

  if (!hostlist.empty()) {
    qos.check("subnet_managers", expand_hostlist(hostlist).map([&](const Strings& hosts) {
      settings.subnet_managers = hosts;
    }));
  }
  for (const std::string& field : settings.unverifiable) {
    if (contains(ib::kTableFields, field)) continue;
    qos.check("unverifiable",
              fail(R"("{}" is not one of {})", field, fmt::join(ib::kTableFields, ", ")));
  }
  if (settings.repair && settings.verify_only) {
    qos.check("repair", fail("with verify_only, Davit writes to no port"));
  }
  if (!ib::storage_of(settings.policy.classes).empty() &&
      (settings.verify_only || hostlist.empty())) {
    qos.check("class", fail("storage takes rules in opensm's policy, so it needs subnet_managers, "
                            "and no verify_only"));
  }
  if (ib::enforced_levels(settings.policy.classes) != 0 &&
      (settings.verify_only || hostlist.empty())) {
    qos.check("class", fail("enforce writes to switches, once opensm's files allow it, so it needs "
                            "subnet_managers, and no verify_only"));
  }
  if (settings.apply_timeout > 20min) qos.check("apply_timeout", fail("must be at most 20m"));
  return settings;
}

}  // namespace davit::manager
