// How a domain plugs into the manager.
#pragma once

#include <memory>

#include "batch/batch_system.h"
#include "common/configurable.h"
#include "common/ipc/calls.h"
#include "common/metrics.h"
#include "common/model/event.h"

namespace davit::manager {

struct NodeStatus {
  bool agent_up = false;
  Json status;  // What the domain of the same name last published there. Null if nothing.
};

// What the manager offers a domain. All of it is thread-safe, and outlives the domain's threads.
struct DomainContext {
  batch::BatchSystem& batch;
  // By node. Statuses are not stored, so after a restart they are null until the agents report.
  std::function<std::map<std::string, NodeStatus>()> statuses;
  // An errand. `caller` is passed on as it is. Fails with `unavailable` if the agent is down.
  std::function<Result<Json>(const std::string& node, const Call& call)> call_agent;
  // Adds to the event log.
  std::function<void(const Event&)> note;
  // Drains nodes as `davit node drain` does. Returns warnings.
  std::function<Result<Strings>(const Strings& nodes, const std::string& reason,
                                const std::string& actor)>
      drain;
  // The domain's own JSON documents in the database. Give each a version. Null is absent, and
  // storing null deletes. What was stored is on disk.
  std::function<Result<Json>(const std::string& key)> load;
  std::function<Result<>(const std::string& key, const Json& document)> store;
};

class Domain : public Configurable {
 public:
  virtual std::string name() const = 0;
  // Once, after the settings are read and before any other call. The calls come from
  // administrators, from agents, and from any user through an agent, each on a thread of its own.
  virtual Result<> start(const DomainContext& context, CallTable& calls) = 0;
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
