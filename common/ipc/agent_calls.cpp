#include "common/ipc/agent_calls.h"

namespace davit {
namespace {

// The agent acknowledges a call before it works on it, which tells a busy agent from a stopped one.
constexpr Duration kAcknowledgeTimeout = 3s;

// Protocol 1 has the members of the plugin's calls beside the name, and those of the others below.
Json envelope(std::string_view method, Json body, Duration budget) {
  Json message = contains(method, '.')
                     ? Json{{"call", "named"}, {"name", method}, {"body", std::move(body)}}
                     : std::move(body);
  message.emplace("call", method);
  message["budget_ms"] = budget.count();
  return message;
}

Result<LocalMessage> ask_agent(const RunDir& run_dir, const Json& request, Instant deadline,
                               const Fd& attachment = {}) {
  const Instant soon = std::min(now() + kAcknowledgeTimeout, deadline);
  LocalConnection agent = TRY(LocalConnection::connect(run_dir.socket(), soon));
  // An agent that has hung up already may have said why.
  const Result<> sent = agent.send(request, soon, attachment);
  if (!sent && sent.error().kind != ErrorKind::unavailable) return fail(sent.error());
  TRY(agent.receive(soon));
  return agent.receive(deadline);
}

}  // namespace

Result<LocalMessage> exchange_with_agent(const RunDir& run_dir, std::string_view method, Json body,
                                         Instant deadline, const Fd& attachment) {
  return ask_agent(run_dir, envelope(method, std::move(body), time_left(deadline)), deadline,
                   attachment);
}

std::optional<std::uint32_t> own_step(JobId job) {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return parse_integer<std::uint32_t>(value != nullptr ? value : "");
  };
  return variable("SLURM_JOB_ID") == number(job) ? variable("SLURM_STEP_ID") : std::nullopt;
}

Result<> ask_agent_to_prepare(const RunDir& run_dir, JobId job, Instant deadline,
                              bool without_options) {
  // The agent needs a moment after its own deadline to requeue the job and answer.
  const Duration left = time_left(deadline);
  const Duration budget = left - std::min<Duration>(left / 4, 5s);
  const local::PrepareRequest request{job, without_options};
  TRY(ask_agent(run_dir, envelope(local::kPrepare.name, request, budget), deadline));
  return {};
}

Result<> ask_agent_to_abandon(const RunDir& run_dir, JobId job, Instant deadline) {
  TRY(call_agent(run_dir, local::kAbandon, {job}, deadline));
  return {};
}

Result<> ask_agent_to_release(const RunDir& run_dir, JobId job, Instant deadline) {
  TRY(call_agent(run_dir, local::kRelease, {job}, deadline));
  return {};
}

Result<> tell_agent_slurmd_started(const RunDir& run_dir) {
  TRY(call_agent(run_dir, local::kSlurmdStarted, {}, now() + 1s));
  return {};
}

Result<std::string> relay_through_agent(const RunDir& run_dir, const std::string& path,
                                        std::string_view request, Instant deadline) {
  const Json message = envelope(
      local::kRelay.name, local::RelayRequest{path, percent_encoded(request)}, time_left(deadline));
  // A moment longer, to hear from the agent that the manager is late.
  return read_rest(TRY(ask_agent(run_dir, message, deadline + 2s)).attachment);
}

}  // namespace davit
