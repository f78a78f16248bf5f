#include "daemon/ib_qos/submit_rules.h"

#include "common/model/service_level.h"
#include "common/os/accounts.h"

namespace davit::manager {
namespace {

// class_access has "u1000" for each user and listed member of a group, and "g100" for each group,
// whose primary members are never listed. class_groups has the groups that may have more members.
std::string access_lines(const ib::ServiceClass& wanted, Strings& unknown) {
  std::set<std::string> ids;
  Strings in_doubt;
  const auto add_user = [&](const std::string& name) {
    const auto user = find_user(name);
    if (user) ids.insert(fmt::format("u{}", *user));
    return user.has_value();
  };
  for (const std::string& name : wanted.users.value_or(Strings())) {
    if (!add_user(name)) unknown.push_back("user " + printable(name));
  }
  for (const std::string& name : wanted.groups.value_or(Strings())) {
    const auto group = find_group(name);
    bool complete = group && group->members_known;
    if (group) {
      ids.insert(fmt::format("g{}", group->id));
      for (const std::string& member : group->members) complete &= add_user(member);
    } else {
      unknown.push_back("group " + printable(name));
    }
    if (!complete && !name.empty()) in_doubt.push_back(percent_encoded(name));
  }
  std::string lines = fmt::format("class_access {} {}\n", wanted.name, fmt::join(ids, " "));
  if (!in_doubt.empty())
    lines += fmt::format("class_groups {} {}\n", wanted.name, join(in_doubt, ","));
  return lines;
}

}  // namespace

std::string rule_lines(const ib::Classes& classes, Strings& unknown) {
  std::string lines;
  for (const ib::ServiceClass& one : classes) {
    if (one.users || one.groups) lines += access_lines(one, unknown);
    // Only if it is not the default, since an agent of the last release fails a job that has it.
    if (one.tos != default_tos(one.sl))
      lines += fmt::format("class_tos {} {}\n", one.name, one.tos);
    if (one.enforce) lines += fmt::format("class_enforced {}\n", one.name);
    if (one.max_jobs > 0) {
      lines += fmt::format("class_license {} {}:{}\n", one.name, ib::license_name(one.sl),
                           ib::kLicenseSize / one.max_jobs);
    }
  }
  return lines;
}

std::string placement_lines(const ib::Classes& classes,
                            const std::map<std::string, v1::DomainStatuses>& statuses) {
  std::set<int> carried;
  bool all_known = !statuses.empty();
  for (const auto& [node, status] : statuses) {
    all_known &= status.has_qos();
    carried.insert(status.qos().levels().begin(), status.qos().levels().end());
  }
  std::string lines;
  for (const ib::ServiceClass& one : classes) {
    lines += fmt::format("class_feature {} {} {}\n", one.name, batch::service_level_feature(one.sl),
                         all_known && !carried.contains(one.sl) ? "nowhere" : "offered");
  }
  return lines;
}

}  // namespace davit::manager
