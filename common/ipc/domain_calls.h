// The calls of common/ipc/calls.h, as a process makes them to its host's agent.
#pragma once

#include "common/ipc/local_socket.h"
#include "common/model/launch_files.h"

namespace davit {

// Either way, one descriptor can go along.
Result<LocalMessage> call_agent(const RunDir& run_dir, std::string_view name, Json body,
                                Instant deadline, const Fd& attachment = {});
// The agent relays it with this process's uid.
Result<Json> call_manager_through_agent(const RunDir& run_dir, std::string_view name,
                                        const Json& body, Instant deadline);

}  // namespace davit
