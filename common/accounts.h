// Users and groups, as the system's directory has them. Any of these may wait on a server.
#pragma once

#include <sys/types.h>

#include "common/result.h"
#include "common/text.h"

namespace davit {

struct Group {
  gid_t id = 0;
  Strings members;  // Leaves out those whose primary group it is.
};

Result<Group> find_group(const std::string& name);
// The primary one first.
Result<std::vector<gid_t>> groups_of(uid_t user);

}  // namespace davit
