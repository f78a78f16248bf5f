#include "common/ipc/agent_calls.h"

#include "common/ipc/domain_calls.h"

namespace davit {
namespace {

// The agent acknowledges a call before it works on it, which tells a busy agent from a stopped one.
constexpr Duration kAcknowledgeTimeout = 3s;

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

Result<> ask_agent_to_prepare(const RunDir& run_dir, JobId job, Instant deadline) {
  // The agent needs a moment after its own deadline to requeue the job and answer.
  const Duration left = time_left(deadline);
  const Duration budget = left - std::min<Duration>(left / 4, 5s);
  TRY(ask_agent(run_dir,
                {{"call", agent_call::kPrepare}, {"job", job}, {"budget_ms", budget.count()}},
                deadline));
  return {};
}

Result<> ask_agent_to_abandon(const RunDir& run_dir, JobId job, Instant deadline) {
  TRY(ask_agent(run_dir, {{"call", agent_call::kAbandon}, {"job", job}}, deadline));
  return {};
}

Result<> ask_agent_to_release(const RunDir& run_dir, JobId job, Instant deadline) {
  TRY(ask_agent(run_dir, {{"call", agent_call::kRelease}, {"job", job}}, deadline));
  return {};
}

Result<> tell_agent_slurmd_started(const RunDir& run_dir) {
  TRY(ask_agent(run_dir, {{"call", agent_call::kSlurmdStarted}}, now() + 1s));
  return {};
}

Result<std::string> ask_agent_for_cluster(const RunDir& run_dir, Instant deadline, bool brief) {
  const LocalMessage answer =
      TRY(ask_agent(run_dir, {{"call", agent_call::kGetCluster}, {"brief", brief}}, deadline));
  return read_rest(answer.attachment);
}

Result<LocalMessage> call_agent(const RunDir& run_dir, std::string_view name, Json body,
                                Instant deadline, const Fd& attachment) {
  return ask_agent(run_dir,
                   {{"call", agent_call::kNamed},
                    {"name", name},
                    {"body", std::move(body)},
                    {"budget_ms", time_left(deadline).count()}},
                   deadline, attachment);
}

Result<Json> call_manager_through_agent(const RunDir& run_dir, std::string_view name,
                                        const Json& body, Instant deadline) {
  const LocalMessage answer = TRY(ask_agent(run_dir,
                                            {{"call", agent_call::kRelay},
                                             {"name", name},
                                             {"body", body},
                                             {"budget_ms", time_left(deadline).count()}},
                                            deadline + 1s));
  return read_rest(answer.attachment).and_then(parse_json_object);
}

}  // namespace davit
