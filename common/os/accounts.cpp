#include "common/os/accounts.h"

#include <grp.h>
#include <pwd.h>
#include <sched.h>
#include <unistd.h>

#include "common/os/files.h"

namespace davit {
namespace {

constexpr std::size_t kLeastRoom = 1 << 14;
constexpr std::size_t kMostRoom = 1 << 26;

// The entry points into `room`, which grows until a group of any likely size fits.
template <class Key, class Entry>
bool look_up_account(int (*find)(Key, Entry*, char*, std::size_t, Entry**), Key key, Entry& entry,
                     std::vector<char>& room) {
  Entry* found = nullptr;
  for (std::size_t size = kLeastRoom; size <= kMostRoom; size *= 4) {
    room.resize(size);
    if (find(key, &entry, room.data(), room.size(), &found) != ERANGE) break;
  }
  return found != nullptr;
}

bool is_local_group(const std::string& name) {
  const std::string lines = "\n" + read_file("/etc/group").value_or("");
  return lines.find("\n" + name + ":") != std::string::npos;
}

}  // namespace

Result<uid_t> find_user(const std::string& name) {
  std::vector<char> room;
  passwd entry{};
  if (look_up_account(::getpwnam_r, name.c_str(), entry, room)) return entry.pw_uid;
  return fail(ErrorKind::not_found, R"(there is no user "{}")", name);
}

Result<Group> find_group(const std::string& name) {
  std::vector<char> room;
  group entry{};
  if (!look_up_account(::getgrnam_r, name.c_str(), entry, room)) {
    return fail(ErrorKind::not_found, R"(there is no group "{}")", name);
  }
  Group known{entry.gr_gid};
  for (char** member = entry.gr_mem; *member != nullptr; ++member) {
    known.members.emplace_back(*member);
  }
  known.members_known = is_local_group(name);
  return known;
}

Result<std::vector<gid_t>> groups_of(uid_t user) {
  std::vector<char> room;
  passwd entry{};
  if (!look_up_account(::getpwuid_r, user, entry, room)) {
    return fail(ErrorKind::not_found, "there is no user with uid {}", user);
  }
  int count = 0;
  std::vector<gid_t> groups;
  while (::getgrouplist(entry.pw_name, entry.pw_gid, groups.data(), &count) < 0) {
    groups.resize(count);
  }
  groups.resize(count);
  return groups;
}

bool is_in_any_group(uid_t user, const Strings& groups) {
  const std::vector<gid_t> own = groups_of(user).value_or(std::vector<gid_t>());
  return std::ranges::any_of(groups, [&](const std::string& name) {
    const auto group = find_group(name);
    return group && contains(own, group->id);
  });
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

Result<> enter_user_namespace() {
  const uid_t user = ::geteuid();
  const gid_t group = ::getegid();
  if (::unshare(CLONE_NEWUSER) != 0) return fail_errno("cannot create a user namespace");
  TRY(write_in_place("/proc/self/setgroups", "deny"));
  TRY(write_in_place("/proc/self/uid_map", fmt::format("{0} {0} 1", user)));
  return write_in_place("/proc/self/gid_map", fmt::format("{0} {0} 1", group));
}

}  // namespace davit
