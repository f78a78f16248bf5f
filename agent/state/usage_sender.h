#pragma once

#include "agent/settings.h"
#include "agent/state/node_store.h"
#include "common/json.h"
#include "common/periodic_thread.h"

namespace davit::agent {

// Hands the node's usage to `deliver`, and forgets what that has taken. A batch that may or may not
// have arrived is offered again, unchanged.
Result<> send_usage(NodeStore& store,
                    const std::function<Result<Json>(const Json& batch)>& deliver);

// Does that once a heartbeat, so that a burst of short jobs costs the manager one write.
class UsageSender {
 public:
  using CallManager = std::function<Result<Json>(std::string_view name, const Json&, Instant)>;

  // Without a manager to call, usage is thrown away.
  UsageSender(NodeStore& store, CallManager call, const Shared<Settings>& settings);

 private:
  log::Outage outage_{"reporting usage"};
  PeriodicThread thread_;
};

}  // namespace davit::agent
