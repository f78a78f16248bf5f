// How a process calls its host's agent. common/ipc/agent_methods.h lists the calls.
#pragma once

#include "common/ipc/agent_methods.h"
#include "common/ipc/local_socket.h"

namespace davit {

// Fails quickly if the agent is down or stopped. Either way, one descriptor can go along.
Result<LocalMessage> exchange_with_agent(const RunDir& run_dir, std::string_view method, Json body,
                                         Instant deadline, const Fd& attachment = {});

template <class Request, class Response>
Result<Response> call_agent(const RunDir& run_dir, const local::Method<Request, Response>& method,
                            const std::type_identity_t<Request>& request, Instant deadline,
                            const Fd& attachment = {}) {
  return decode<Response>(
      TRY(exchange_with_agent(run_dir, method.name, request, deadline, attachment)).body);
}

// For a method that answers with a descriptor.
template <class Request>
Result<Fd> fetch_from_agent(const RunDir& run_dir,
                            const local::Method<Request, local::Nothing>& method,
                            const std::type_identity_t<Request>& request, Instant deadline) {
  return TRY(exchange_with_agent(run_dir, method.name, request, deadline)).attachment;
}

// The step that this process is in, if srun started it in that job.
std::optional<std::uint32_t> own_step(JobId job);

Result<> ask_agent_to_prepare(const RunDir& run_dir, JobId job, Instant deadline,
                              bool without_options = false);
Result<> ask_agent_to_abandon(const RunDir& run_dir, JobId job, Instant deadline);
Result<> ask_agent_to_release(const RunDir& run_dir, JobId job, Instant deadline);
Result<> tell_agent_slurmd_started(const RunDir& run_dir);

// Calls the manager as this process's user. Both messages are serialized protobuf.
Result<std::string> relay_through_agent(const RunDir& run_dir, const std::string& path,
                                        std::string_view request, Instant deadline);

}  // namespace davit
