// All of the agent's gRPC.
#pragma once

#include <memory>

#include "agent/domain.h"
#include "agent/job/feature_publisher.h"
#include "rpc/dialer.h"

namespace davit::agent {

// Calls to the manager. Thread-safe.
class ManagerClient {
 public:
  ManagerClient(const Strings& addresses, const rpc::Credentials& credentials)
      : dialer_(addresses, credentials) {}

  void use(const rpc::Credentials& credentials) { dialer_.use(credentials); }

  Result<> fetch_image(const std::string& digest, StagedFile& into, Instant deadline);
  // A serialized davit.v1.GetClusterResponse.
  Result<std::string> get_cluster(bool brief);
  // Without a user, the agent calls for itself.
  Result<Json> call(std::string_view name, const Json& body, Instant deadline,
                    std::optional<uid_t> user = std::nullopt);

 private:
  friend class ManagerLink;
  rpc::Dialer dialer_;
};

// What `get_cluster` gives on a host without a manager.
std::string describe_lone_host(const std::string& node, const NodeStore& store,
                               const Catalog& catalog);

// Sends the manager the node's state, and applies the directives that come back.
class ManagerLink {
 public:
  ManagerLink(ManagerClient& client, NodeStore& store, Catalog& catalog,
              FeaturePublisher& publisher, const DomainStatus& statuses, const CallTable& errands,
              const Shared<Settings>& settings);

  // `on_directive` runs after each directive is applied.
  void start(std::function<void()> on_directive);
  void report_soon() { reporter_.wake(); }

 private:
  // Gives the pause that the manager asks for.
  Result<Duration> report();
  Result<> follow_directive(const std::function<void()>& on_directive);

  ManagerClient& client_;
  NodeStore& store_;
  Catalog& catalog_;
  FeaturePublisher& publisher_;
  const DomainStatus& statuses_;
  const CallTable& errands_;
  const Shared<Settings>& settings_;
  std::uint64_t revision_ = 0;
  std::uint64_t last_errand_ = 0;
  std::atomic<bool> reported_ = true;
  log::Outage outage_{"reporting to the manager"};
  PeriodicThread reporter_;
  PeriodicThread follower_;
};

}  // namespace davit::agent
