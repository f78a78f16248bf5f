#include "common/accounts.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

namespace davit {
namespace {

constexpr std::size_t kRoomForAnEntry = 1 << 20;

}  // namespace

Result<Group> find_group(const std::string& name) {
  std::vector<char> room(kRoomForAnEntry);
  group entry{};
  group* found = nullptr;
  ::getgrnam_r(name.c_str(), &entry, room.data(), room.size(), &found);
  if (found == nullptr) return fail(ErrorKind::not_found, R"(there is no group "{}")", name);
  Group known{entry.gr_gid};
  for (char** member = entry.gr_mem; *member != nullptr; ++member) {
    known.members.emplace_back(*member);
  }
  return known;
}

Result<std::vector<gid_t>> groups_of(uid_t user) {
  std::vector<char> room(kRoomForAnEntry);
  passwd entry{};
  passwd* found = nullptr;
  ::getpwuid_r(user, &entry, room.data(), room.size(), &found);
  if (found == nullptr) return fail(ErrorKind::not_found, "there is no user with uid {}", user);
  int count = 0;
  std::vector<gid_t> groups;
  while (::getgrouplist(entry.pw_name, entry.pw_gid, groups.data(), &count) < 0) {
    groups.resize(count);
  }
  groups.resize(count);
  return groups;
}

std::vector<gid_t> groups_in_job(uid_t user, gid_t group) {
  std::vector<gid_t> groups = groups_of(user).value_or(std::vector<gid_t>());
  std::erase(groups, group);
  groups.insert(groups.begin(), group);
  return groups;
}

Result<> become_user(uid_t user, const std::vector<gid_t>& groups) {
  if (groups.empty()) return fail("cannot become uid {} without a group", user);
  if (::setgroups(groups.size(), groups.data()) != 0 || ::setgid(groups[0]) != 0 ||
      ::setuid(user) != 0) {
    return fail_errno("cannot become uid {}", user);
  }
  return {};
}

}  // namespace davit
