#pragma once

#include "common/mutex.h"
#include "daemon/nodes/node_registry.h"
#include "davit/v1/agent.pb.h"

namespace davit::manager {

// The manager's calls to agents. Only agents connect, so a call goes out as the answer to the
// agent's AwaitDirective, and its own answer comes in as a call. Thread-safe.
class AgentCalls {
 public:
  using Cancelled = std::function<bool()>;

  explicit AgentCalls(const NodeRegistry& registry) : registry_(registry) {}

  // Waits for the answer. Fails at once if the agent is down, or lacks the call. Once `cancelled`
  // is true, the agent is asked not to begin; the answer then tells whether it had.
  Result<v1::AgentAnswer> call(const std::string& node, v1::AgentCall call, Instant deadline,
                               const Cancelled& cancelled = {});

  // Adds what the agent has not heard yet: new calls, and cancellations.
  void add_news(const v1::AwaitDirectiveRequest& request,
                v1::AwaitDirectiveResponse& response) const;
  // An answer that nobody waits for is dropped.
  void take_answer(const std::string& node, const v1::AgentAnswer& answer);
  // Hears which node has news, under the lock. It replaces the last listener.
  void listen(std::function<void(const Strings& nodes)> listener);

 private:
  struct Pending {
    v1::AgentCall call;
    Instant deadline;
    std::optional<v1::AgentAnswer> answer;
  };

  Result<> check_agent(const std::string& name, const v1::AgentCall& call) const;
  void announce(const std::string& node) const DAVIT_REQUIRES(mutex_);

  const NodeRegistry& registry_;
  mutable Mutex mutex_;
  Condition answered_;
  std::map<std::string, std::map<std::uint64_t, Pending>> pending_
      DAVIT_GUARDED_BY(mutex_);  // By node and id.
  std::function<void(const Strings&)> listener_ DAVIT_GUARDED_BY(mutex_);
  // From the clock, since an agent may still be working on a call from before a restart.
  std::uint64_t last_id_ DAVIT_GUARDED_BY(mutex_) = unix_ms(wall_now()) * 1000;
};

}  // namespace davit::manager
