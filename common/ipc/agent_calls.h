// What other processes of a host can ask of its agent.
#pragma once

#include "common/model/launch_files.h"

namespace davit {

namespace agent_call {
inline constexpr std::string_view kPrepare = "prepare";
inline constexpr std::string_view kAbandon = "abandon";
inline constexpr std::string_view kRelease = "release";
inline constexpr std::string_view kSlurmdStarted = "slurmd_started";
inline constexpr std::string_view kGetCluster = "get_cluster";
// These two carry a call of common/ipc/calls.h.
inline constexpr std::string_view kNamed = "named";
inline constexpr std::string_view kRelay = "relay";
}  // namespace agent_call

// Success means that the job's file now says what it got, which may be nothing or an error.
// Fails quickly if the agent is down or stopped.
Result<> ask_agent_to_prepare(const RunDir& run_dir, JobId job, Instant deadline);
Result<> ask_agent_to_abandon(const RunDir& run_dir, JobId job, Instant deadline);
Result<> ask_agent_to_release(const RunDir& run_dir, JobId job, Instant deadline);
Result<> tell_agent_slurmd_started(const RunDir& run_dir);

// Open to every user. Returns a serialized davit.v1.GetClusterResponse, which may be
// `brief` as its request defines that.
Result<std::string> ask_agent_for_cluster(const RunDir& run_dir, Instant deadline,
                                          bool brief = false);

}  // namespace davit
