#include "daemon/ib_qos/submit_rules.h"

#include "common/os/accounts.h"

namespace davit::manager {
namespace {

// "u1000" for each user and member of a group, and "g100" for each group, whose primary members the
// name service does not list.
std::set<std::string> admitted_ids(const ib::ServiceClass& wanted, Strings& unknown) {
  std::set<std::string> ids;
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
    if (!group) {
      unknown.push_back("group " + printable(name));
      continue;
    }
    ids.insert(fmt::format("g{}", group->id));
    for (const std::string& member : group->members) add_user(member);
  }
  return ids;
}

}  // namespace

std::string rule_lines(const ib::Classes& classes, Strings& unknown) {
  std::string lines;
  for (const ib::ServiceClass& one : classes) {
    if (one.users || one.groups) {
      lines +=
          fmt::format("class_access {} {}\n", one.name, fmt::join(admitted_ids(one, unknown), " "));
    }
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
