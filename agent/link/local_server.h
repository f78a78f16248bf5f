#pragma once

#include <functional>
#include <map>

#include "agent/domain.h"
#include "agent/link/rate_limiter.h"
#include "common/periodic_thread.h"

namespace davit::agent {

// Answers the calls of common/ipc/agent_calls.h, each on a thread of its own.
class LocalServer {
 public:
  struct Handlers {
    // The first four are for root, and are empty on a host that only relays.
    std::function<Result<>(JobId, Instant deadline)> prepare;
    std::function<Result<>(JobId)> abandon;
    std::function<void(JobId)> release;
    std::function<void()> slurmd_started;
    std::function<Result<std::string>(bool brief)> get_cluster;
    CallHandler relay;
    decltype(agent::Handlers::local) named;
  };

  LocalServer(LocalListener listener, Handlers handlers);
  ~LocalServer();

 private:
  void accept_one();
  Result<> answer(LocalConnection& connection, uid_t user) const;
  Result<LocalMessage> answer_named(const Json& request, uid_t user, Fd attachment) const;
  Result<> answer_root(const std::string& call, const Json& request) const;

  LocalListener listener_;
  const Handlers handlers_;
  std::mutex mutex_;
  std::condition_variable call_ended_;
  std::map<uid_t, int> calls_by_user_;
  RateLimiter rate_;
  PeriodicThread thread_;
};

}  // namespace davit::agent
