// How a domain plugs into the manager.
#pragma once

#include <memory>

#include "batch/batch_system.h"
#include "common/configurable.h"
#include "common/metrics.h"
#include "common/model/event.h"
#include "daemon/nodes/agent_calls.h"

namespace grpc {
class Service;
}

namespace davit::manager {

// What the manager offers a domain. All of it is thread-safe, and outlives the domain's threads.
struct DomainContext {
  batch::BatchSystem& batch;
  AgentCalls& agents;
  // What the agents' domains last published, by node. Statuses are not stored, so after a restart
  // they are empty until the agents report.
  std::function<std::map<std::string, v1::DomainStatuses>()> statuses;
  // Adds to the event log.
  std::function<void(const Event&)> note;
  // Drains nodes as `davit node drain` does. Returns warnings.
  std::function<Result<Strings>(const Strings& nodes, const std::string& reason,
                                const std::string& actor)>
      drain;
};

class Domain : public Configurable {
 public:
  // Once, after the settings are read and before any other call. Gives the domain's gRPC service.
  virtual grpc::Service& start(const DomainContext& context) = 0;
  // Whole lines for the snapshot that davit.lua reads. Asked for when a status or the settings
  // have changed, and every `job_poll_interval`.
  virtual std::string snapshot_lines() const { return ""; }
  // For a scrape, from what it knows already.
  virtual void measure(Metrics& /*metrics*/) const {}
};

using Domains = std::vector<std::unique_ptr<Domain>>;

std::unique_ptr<Domain> make_ib_qos_domain();
std::unique_ptr<Domain> make_ckpt_domain();
std::unique_ptr<Domain> make_rtc_domain();

}  // namespace davit::manager
