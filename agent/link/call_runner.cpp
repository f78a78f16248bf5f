#include "agent/link/call_runner.h"

#include <thread>

#include "common/log.h"
#include "common/os/layout.h"
#include "rpc/transport.h"

namespace davit::agent {

CallRunner::~CallRunner() {
  MutexLock lock(mutex_);
  call_ended_.wait(lock, [this]() DAVIT_REQUIRES(mutex_) { return open_.empty(); });
}

void CallRunner::take(const v1::AgentCall& call) {
  constexpr std::uint64_t kLongestMs = Duration(24h).count();
  const MutexLock lock(mutex_);
  if (const auto open = open_.find(call.id()); open != open_.end()) {
    open->second = open->second || call.cancelled();
    return;
  }
  if (call.cancelled() && call.call_case() == v1::AgentCall::CALL_NOT_SET) return;
  open_[call.id()] = call.cancelled();
  const Instant deadline = now() + Duration(std::min(call.timeout_ms(), kLongestMs));
  std::thread([this, call, deadline] {
    v1::AgentAnswer answer = run(call, deadline);
    answer.set_id(call.id());
    deliver(answer, deadline);
    const MutexLock ending(mutex_);
    open_.erase(call.id());
    call_ended_.notify_all();
  }).detach();
}

void CallRunner::list_open(v1::AwaitDirectiveRequest& request) const {
  const MutexLock lock(mutex_);
  request.mutable_open_calls()->insert(open_.begin(), open_.end());
}

std::vector<int> CallRunner::served() const {
  std::vector<int> numbers;
  numbers.reserve(handlers_.size());
  for (const auto& [number, handler] : handlers_) numbers.push_back(number);
  return numbers;
}

v1::AgentAnswer CallRunner::run(const v1::AgentCall& call, Instant deadline) const {
  v1::AgentAnswer answer;
  Result<> done = fail(ErrorKind::invalid,
                       "the agent, of release {}, does not know the manager's call; upgrade davitd "
                       "and the agent to one release",
                       version());
  if (const auto handler = handlers_.find(call.call_case()); handler != handlers_.end()) {
    done = handler->second(call, {deadline, [&] { return is_cancelled(call.id()); }}, answer);
  }
  if (done && answer.ByteSizeLong() >= rpc::kLargestMessage - 64) {
    done = fail("the answer is larger than {}", format_bytes(rpc::kLargestMessage));
  }
  if (done) return answer;
  const grpc::Status status = rpc::to_status(done);
  answer.Clear();
  answer.set_code(status.error_code());
  answer.set_error(status.error_message());
  return answer;
}

// The work is done, so a lost answer would have the manager report a success as a failure.
void CallRunner::deliver(const v1::AgentAnswer& answer, Instant deadline) const {
  for (Duration pause = 100ms;; pause = std::min<Duration>(2 * pause, 2s)) {
    const Result<> sent = send_(answer);
    if (sent) return;
    const ErrorKind kind = sent.error().kind;
    if ((kind != ErrorKind::unavailable && kind != ErrorKind::timeout) || now() >= deadline) {
      log::warning("cannot answer the manager's call: {}", sent.error().message);
      return;
    }
    std::this_thread::sleep_for(pause);
  }
}

bool CallRunner::is_cancelled(std::uint64_t id) const {
  const MutexLock lock(mutex_);
  return open_.at(id);
}

}  // namespace davit::agent
