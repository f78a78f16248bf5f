#pragma once

#include <functional>
#include <map>

#include "common/clock.h"
#include "common/mutex.h"
#include "davit/v1/agent.pb.h"

namespace davit::agent {

struct CallLimits {
  Instant deadline;
  std::function<bool()> cancelled;  // Work that has not begun must not once this is true.
};

// Each runs on a thread of its own. A call that was not answered comes again after a restart.
using CallHandlers =
    std::map<v1::AgentCall::CallCase,
             std::function<Result<>(const v1::AgentCall&, const CallLimits&, v1::AgentAnswer&)>>;

// Carries out the manager's calls, each once, and repeats each answer until it has arrived.
// Thread-safe.
class CallRunner {
 public:
  using Send = std::function<Result<>(const v1::AgentAnswer&)>;

  CallRunner(const CallHandlers& handlers, Send send)
      : handlers_(handlers), send_(std::move(send)) {}
  ~CallRunner();

  // Starts it, or passes its cancellation on if it is open already.
  void take(const v1::AgentCall& call);
  void list_open(v1::AwaitDirectiveRequest& request) const;
  std::vector<int> served() const;

 private:
  v1::AgentAnswer run(const v1::AgentCall& call, Instant deadline) const;
  void deliver(const v1::AgentAnswer& answer, Instant deadline) const;
  bool is_cancelled(std::uint64_t id) const;

  const CallHandlers& handlers_;
  const Send send_;
  mutable Mutex mutex_;
  Condition call_ended_;
  std::map<std::uint64_t, bool> open_ DAVIT_GUARDED_BY(mutex_);  // Whether each is cancelled.
};

}  // namespace davit::agent
