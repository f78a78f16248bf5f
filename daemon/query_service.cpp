#include "common/layout.h"
#include "daemon/drains.h"
#include "daemon/services.h"
#include "daemon/wire.h"
#include "davit/v1/query.grpc.pb.h"

namespace davit::manager {
namespace {

v1::Node node_to_wire(const Node& node, const SlurmNodes& slurm,
                      std::span<const NodeDrain> drains) {
  v1::Node wire;
  wire.set_name(node.name);
  wire.set_agent_up(node.agent_up);
  wire.set_agent_version(node.agent_version);
  wire.set_last_seen(unix_ms(node.last_seen));
  wire.set_problem(node.problem);
  for (const Card& card : node.cards) *wire.add_cards() = to_wire(card);
  for (const std::string& feature : node.published.features) wire.add_features(feature);
  if (const auto shown = slurm.find(node.name); shown != slurm.end()) {
    wire.set_slurm_state(shown->second.state);
    wire.set_slurm_reason(shown->second.reason);
  }
  const auto drain = std::ranges::find(drains, node.name, &NodeDrain::node);
  if (drain != drains.end() && !drain->lifting) wire.set_drain_reason(drain->reason);
  return wire;
}

class QueryService final : public v1::QueryService::Service {
 public:
  explicit QueryService(const Manager& manager) : manager_(manager) {}

  grpc::Status GetCluster(grpc::ServerContext* context, const v1::GetClusterRequest* /*request*/,
                          v1::GetClusterResponse* response) override {
    return guarded(context, {rpc::Role::admin, rpc::Role::agent},
                   [&](const std::string&) { return describe(*response); });
  }

 private:
  Result<> describe(v1::GetClusterResponse& cluster) const {
    const Reconciler::View slurm = manager_.reconciler.view();
    const std::vector<NodeDrain> drains = TRY(node_drains(manager_.database));
    const Zones zones = manager_.settings.get().zones;
    cluster.set_manager_version(std::string(version()));
    cluster.set_slurm_problem(slurm.problem);
    for (const Node& node : manager_.registry.nodes()) {
      (*cluster.add_nodes() = node_to_wire(node, slurm.nodes, drains))
          .set_zone(zones.of(node.name).name);
    }
    for (const Firmware& firmware : TRY(manager_.catalog.list())) {
      *cluster.add_catalog() = to_wire(firmware);
    }
    for (const auto& [name, service_level] : manager_.settings.get().classes) {
      v1::ServiceClass& wire = *cluster.add_classes();
      wire.set_name(name);
      wire.set_service_level(service_level);
    }
    return {};
  }

  const Manager manager_;
};

}  // namespace

std::unique_ptr<grpc::Service> make_query_service(const Manager& manager) {
  return std::make_unique<QueryService>(manager);
}

}  // namespace davit::manager
