// Users and groups, as the system's directory has them. Any of these may wait on a server.
#pragma once

#include <sys/types.h>

#include "common/result.h"
#include "common/text.h"

namespace davit {

struct Group {
  gid_t id = 0;
  Strings members;  // Leaves out those whose primary group it is.
  // Only /etc/group is sure to list them all. A directory may withhold some or all, such as those
  // of nested groups, and then only `groups_of` knows them.
  bool members_known = false;
};

Result<uid_t> find_user(const std::string& name);
Result<Group> find_group(const std::string& name);
// The primary one first.
Result<std::vector<gid_t>> groups_of(uid_t user);
bool is_in_any_group(uid_t user, const Strings& groups);
// For a job, whose group need not be the primary one. It comes first, even for an unknown user.
std::vector<gid_t> groups_in_job(uid_t user, gid_t group);

// Gives up root for good. The first of `groups` becomes the process's own.
Result<> become_user(uid_t user, const std::vector<gid_t>& groups);
// For a process with one thread. Its user and group stay as they are, and no other is mapped.
Result<> enter_user_namespace();

}  // namespace davit
