#include "daemon/nodes/agent_calls.h"

#include "common/os/layout.h"
#include "rpc/transport.h"

namespace davit::manager {

Result<v1::AgentAnswer> AgentCalls::call(const std::string& node, v1::AgentCall call,
                                         Instant deadline, const Cancelled& cancelled) {
  constexpr Duration kLookInterval = 100ms;
  TRY(check_agent(node, call));
  MutexLock lock(mutex_);
  const std::uint64_t id = ++last_id_;
  call.set_id(id);
  Pending& pending = pending_[node][id] = {std::move(call), deadline};
  announce(node);

  Result<> waiting;
  while (waiting && !answered_.wait_until(
                        lock, std::min(deadline, now() + kLookInterval),
                        [&]() DAVIT_REQUIRES(mutex_) { return pending.answer.has_value(); })) {
    if (cancelled && !pending.call.cancelled() && cancelled()) {
      pending.call.set_cancelled(true);
      announce(node);
    }
    waiting = check_agent(node, pending.call);
    if (waiting && now() >= deadline)
      waiting = fail(ErrorKind::timeout, "the agent of {} did not answer in time", node);
  }

  const std::optional<v1::AgentAnswer> answer = std::move(pending.answer);
  pending_[node].erase(id);
  if (pending_[node].empty()) pending_.erase(node);
  if (!answer) {
    announce(node);
    return fail(waiting.error());
  }
  if (answer->code() != 0)
    return fail(rpc::error_from_code(answer->code(), printable(answer->error())));
  return *answer;
}

void AgentCalls::add_news(const v1::AwaitDirectiveRequest& request,
                          v1::AwaitDirectiveResponse& response) const {
  const MutexLock lock(mutex_);
  std::map<std::uint64_t, bool> open(request.open_calls().begin(), request.open_calls().end());
  if (const auto calls = pending_.find(request.node()); calls != pending_.end()) {
    for (const auto& [id, pending] : calls->second) {
      const auto heard = open.extract(id);
      if (pending.answer || (heard && (heard.mapped() || !pending.call.cancelled()))) continue;
      (*response.add_calls() = pending.call).set_timeout_ms(time_left(pending.deadline).count());
    }
  }
  // Their callers have given up, or were another manager.
  for (const auto& [id, cancelled] : open) {
    if (cancelled) continue;
    v1::AgentCall& given_up = *response.add_calls();
    given_up.set_id(id);
    given_up.set_cancelled(true);
  }
}

void AgentCalls::take_answer(const std::string& node, const v1::AgentAnswer& answer) {
  const MutexLock lock(mutex_);
  if (!pending_.contains(node) || !pending_[node].contains(answer.id())) return;
  pending_[node][answer.id()].answer = answer;
  answered_.notify_all();
}

void AgentCalls::listen(std::function<void(const Strings&)> listener) {
  const MutexLock lock(mutex_);
  listener_ = std::move(listener);
}

Result<> AgentCalls::check_agent(const std::string& name, const v1::AgentCall& call) const {
  const Node node = TRY(registry_.node(name));
  if (!node.agent_up) return fail(ErrorKind::unavailable, "the agent of {} is down", name);
  if (node.served_calls.contains(call.call_case())) return {};
  return fail(ErrorKind::conflict,
              "the agent of {} lacks the call {}; upgrade davit-agent there to the manager's "
              "release, {}, built with the same options",
              name, v1::AgentCall::descriptor()->FindFieldByNumber(call.call_case())->name(),
              version());
}

void AgentCalls::announce(const std::string& node) const {
  if (listener_) listener_({node});
}

}  // namespace davit::manager
