#pragma once

#include <memory>

#include "agent/job/feature_publisher.h"
#include "agent/link/call_runner.h"
#include "rpc/dialer.h"

namespace davit::agent {

Result<> fetch_image(rpc::Dialer& manager, const std::string& digest, StagedFile& into,
                     Instant deadline);

Result<> return_image(rpc::Dialer& manager, const std::string& digest, const Path& file);

// Sends the manager the node's state, and applies the directives that come back.
class ManagerLink {
 public:
  ManagerLink(rpc::Dialer& manager, NodeStore& store, Catalog& catalog, FeaturePublisher& publisher,
              const DomainStatus& statuses, const CallHandlers& handlers,
              const Shared<Settings>& settings);

  // `on_directive` runs after each directive is applied.
  void start(std::function<void()> on_directive);
  void report_soon() { reporter_.wake(); }

 private:
  void keep_pace();
  // Gives the pause that the manager asks for.
  Result<Duration> report();
  Result<> follow_directive(const std::function<void()>& on_directive);

  rpc::Dialer& manager_;
  NodeStore& store_;
  Catalog& catalog_;
  FeaturePublisher& publisher_;
  const DomainStatus& statuses_;

  const Shared<Settings>& settings_;
  CallRunner calls_;
  std::uint64_t revision_ = 0;
  Instant next_report_;

  std::atomic<bool> reported_ = true;
  log::Outage outage_{"reporting to the manager"};
  PeriodicThread reporter_;
  PeriodicThread follower_;
};

}  // namespace davit::agent
