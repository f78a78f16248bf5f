#pragma once

#include "agent/settings.h"
#include "agent/state/node_store.h"
#include "common/periodic_thread.h"
#include "rpc/dialer.h"

namespace davit::agent {

// Hands the node's usage to `deliver`, and forgets what that has taken. A batch that may or may not
// have arrived is offered again, unchanged.
Result<> send_usage(NodeStore& store, const std::function<Result<>(const UsageBatch&)>& deliver);

// Does that once a heartbeat, so that a burst of short jobs costs the manager one write.
class UsageSender {
 public:
  // Without a manager to call, usage is thrown away.
  UsageSender(NodeStore& store, rpc::Dialer* manager, const Shared<Settings>& settings);

 private:
  log::Outage outage_{"reporting usage"};
  PeriodicThread thread_;
};

}  // namespace davit::agent
