// How a domain plugs into the agent.
#pragma once

#include <memory>
#include <set>

#include "agent/link/call_runner.h"
#include "agent/link/local_handlers.h"
#include "batch/batch_system.h"
#include "batch/request.h"
#include "common/configurable.h"
#include "common/metrics.h"
#include "common/model/event.h"
#include "common/model/launch_files.h"
#include "rpc/dialer.h"

namespace davit::agent {

// What the agent offers a domain. All of it is thread-safe, and outlives the domain's threads.
struct DomainContext {
  std::string node;
  Path state_dir;  // The domain's own. It exists, and anybody may enter it.
  RunDir run_dir;
  batch::BatchSystem& batch;

  rpc::Dialer& manager;
  // Adds to the cluster's event log.
  std::function<void(Event)> note;
  bool observing = false;  // A domain must then change nothing but what a job asks for itself.
  // Replaces the domain's status, which the manager gets at once, and its features in Slurm. A
  // status that changes all the time belongs in the answer to a call instead.
  std::function<void(const v1::DomainStatuses& status, std::set<std::string> features)> publish;
};

struct Handlers {
  LocalHandlers local;
  CallHandlers from_manager;
};

// Domains do not run on a host that only relays, or has no manager.
class Domain : public Configurable {
 public:
  virtual std::string name() const = 0;
  // Once, after the settings are read and before any other call.
  virtual Result<> start(const DomainContext& context, Handlers& handlers) = 0;

  // In the prolog of every job, so it must be quick, and may come twice for one run. A failure
  // that is `unavailable` or `timeout` sends the job back to the queue. Any other fails the job.
  virtual Result<> job_starting(const batch::Job& /*job*/, const batch::Request& /*request*/,
                                Instant /*deadline*/) {
    return {};
  }
  // In the epilog, so it must not wait. An agent that is down misses it.
  virtual void job_ended(JobId /*job*/) {}
  // For a scrape, from what it knows already.
  virtual void measure(Metrics& /*metrics*/) {}
};

using Domains = std::vector<std::unique_ptr<Domain>>;

std::unique_ptr<Domain> make_fpga_domain();
std::unique_ptr<Domain> make_ib_qos_domain();
std::unique_ptr<Domain> make_ckpt_domain();
std::unique_ptr<Domain> make_rtc_domain();

}  // namespace davit::agent
