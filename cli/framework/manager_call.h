#pragma once

#include "cli/framework/arguments.h"
#include "common/json.h"
#include "common/model/launch_files.h"

namespace davit::cli {

// One of the manager's named calls: as an administrator if the credential can be read, and else as
// this user, through this host's agent.
Result<Json> call_manager(const Arguments& arguments, std::string_view name, const Json& body,
                          Duration timeout = 30s);

// Where this host's agent is.
Result<RunDir> agent_run_dir(const Arguments& arguments);

}  // namespace davit::cli
