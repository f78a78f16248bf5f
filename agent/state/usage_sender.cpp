#include "agent/state/usage_sender.h"

#include "common/model/usage_json.h"

namespace davit::agent {

Result<> send_usage(NodeStore& store,
                    const std::function<Result<Json>(const Json& batch)>& deliver) {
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

UsageSender::UsageSender(NodeStore& store, CallManager call, const Shared<Settings>& settings) {
  thread_.start([this, &store, &settings, call = std::move(call)] {
    outage_.observe(send_usage(store, [&](const Json& batch) {
      return call ? call(usage_call::kAdd, batch, now() + 30s) : Json();
    }));
    return jittered(settings.get().heartbeat);
  });
}

}  // namespace davit::agent
