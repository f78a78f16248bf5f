#pragma once

#include "agent/link/local_handlers.h"
#include "agent/link/rate_limiter.h"
#include "common/ipc/local_socket.h"
#include "common/mutex.h"
#include "common/periodic_thread.h"

namespace davit::agent {

// Serves the agent's socket, which every user of the host can connect to.
class LocalServer {
 public:
  // Fails unless the job is the user's. Empty on a host that runs no jobs.
  using CheckOwner = std::function<Result<>(JobId, uid_t)>;

  LocalServer(LocalListener listener, LocalHandlers handlers, CheckOwner check_owner);
  ~LocalServer();

 private:
  void accept_one();
  Result<> answer(LocalConnection& connection, uid_t user) const;
  Result<Json> dispatch(const std::string& name, const Json& body, LocalCall& call) const;
  Result<> check_caller(const local::MethodName& method, const Json& body, uid_t user) const;

  LocalListener listener_;
  const LocalHandlers handlers_;
  const CheckOwner check_owner_;
  Mutex mutex_;
  Condition call_ended_;
  std::map<uid_t, int> calls_by_user_ DAVIT_GUARDED_BY(mutex_);
  RateLimiter rate_ DAVIT_GUARDED_BY(mutex_);
  PeriodicThread thread_;
};

}  // namespace davit::agent
