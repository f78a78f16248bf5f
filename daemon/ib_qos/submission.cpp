#include "daemon/ib_qos/submission.h"

#include <grp.h>
#include <pwd.h>

namespace davit::manager {
namespace {

// `use` sees the entry while the buffer that it points into lives.
template <class Entry, class Use>
bool look_up(int (*find)(const char*, Entry*, char*, std::size_t, Entry**), const std::string& name,
             Use use) {
  for (std::vector<char> buffer(1 << 14); buffer.size() <= 1 << 26;
       buffer.resize(buffer.size() * 4)) {
    Entry entry{};
    Entry* found = nullptr;
    if (find(name.c_str(), &entry, buffer.data(), buffer.size(), &found) == ERANGE) continue;
    if (found != nullptr) use(entry);
    return found != nullptr;
  }
  return false;
}

// "u1000" for each user and member of a group, and "g100" for each group, whose primary members the
// name service does not list.
std::set<std::string> admitted_ids(const ib::ServiceClass& wanted, Strings& unknown) {
  std::set<std::string> ids;
  const auto add_user = [&](const std::string& name) {
    return look_up(::getpwnam_r, name,
                   [&](const passwd& user) { ids.insert(fmt::format("u{}", user.pw_uid)); });
  };
  for (const std::string& name : wanted.users.value_or(Strings())) {
    if (!add_user(name)) unknown.push_back("user " + printable(name));
  }
  for (const std::string& name : wanted.groups.value_or(Strings())) {
    const bool known = look_up(::getgrnam_r, name, [&](const group& found) {
      ids.insert(fmt::format("g{}", found.gr_gid));
      for (char** member = found.gr_mem; *member != nullptr; ++member) add_user(*member);
    });
    if (!known) unknown.push_back("group " + printable(name));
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
                            const std::map<std::string, PartStatus>& statuses) {
  std::set<int> carried;
  bool all_known = !statuses.empty();
  for (const auto& [node, part] : statuses) {
    all_known &= part.status.is_object();
    if (!part.status.is_object()) continue;
    carried.merge(
        decode<std::set<int>>(part.status.value("levels", Json())).value_or(std::set<int>()));
  }
  std::string lines;
  for (const ib::ServiceClass& one : classes) {
    lines += fmt::format("class_feature {} {} {}\n", one.name, batch::service_level_feature(one.sl),
                         all_known && !carried.contains(one.sl) ? "nowhere" : "offered");
  }
  return lines;
}

}  // namespace davit::manager
