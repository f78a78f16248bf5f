#include "agent/state/usage_sender.h"

#include "davit/v1/usage.grpc.pb.h"
#include "rpc/transport.h"
#include "rpc/usage_wire.h"

namespace davit::agent {

Result<> send_usage(NodeStore& store, const std::function<Result<>(const UsageBatch&)>& deliver) {
  const auto has_usage = [](const NodeState& state) {
    return !state.usage.open.empty() || !state.usage.sealed.rows.empty();
  };
  if (!store.await(has_usage, now())) return {};
  UsageBatch batch;
  // Stored first, or a restart would put the same rows into another batch.
  TRY(store.update([&](NodeState& state) {
    state.usage.seal(wall_now());
    batch = state.usage.sealed;
  }));
  TRY(deliver(batch));
  return store.update([](NodeState& state) { state.usage.sealed.rows.clear(); });
}

UsageSender::UsageSender(NodeStore& store, rpc::Dialer* manager, const Shared<Settings>& settings) {
  thread_.start([this, &store, &settings, manager] {
    outage_.observe(send_usage(store, [&](const UsageBatch& batch) -> Result<> {
      if (manager != nullptr)
        TRY(rpc::call(*manager, &v1::UsageService::Stub::AddUsage, rpc::to_wire(batch)));
      return {};
    }));
    return jittered(settings.get().heartbeat);
  });
}

}  // namespace davit::agent
