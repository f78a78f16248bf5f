// How a domain plugs into the agent.
#pragma once

#include <memory>
#include <set>

#include "batch/batch_system.h"
#include "batch/request.h"
#include "common/configurable.h"
#include "common/ipc/calls.h"
#include "common/ipc/local_socket.h"
#include "common/metrics.h"
#include "common/model/event.h"
#include "common/model/launch_files.h"

namespace davit::agent {

// What the agent offers a domain. All of it is thread-safe, and outlives the domain's threads.
struct DomainContext {
  std::string node;
  Path state_dir;  // The domain's own. It exists, and anybody may enter it.
  RunDir run_dir;
  batch::BatchSystem& batch;

  std::function<Result<Json>(std::string_view name, const Json& body, Instant)> call_manager;
  // Adds to the cluster's event log.
  std::function<void(Event)> note;
  bool observing = false;  // A domain must then change nothing but what a job asks for itself.
  // Replaces the domain's status, which the manager gets at once, and its features in Slurm. A
  // status that changes all the time belongs in an errand's answer instead.
  std::function<void(const Json& status, std::set<std::string> features)> publish;
};

// Each call runs on a thread of its own.
struct Handlers {
  using Local = std::function<Result<LocalMessage>(const Call&, Fd attachment)>;

  // From processes of this host. The caller has a user.
  std::map<std::string, Local, std::less<>> local;
  // From the manager. One that was not answered comes again after the agent restarts.
  CallTable errands;
};

// Domains do not run on a host that only relays, or has no manager.
class Domain : public Configurable {
 public:
  virtual std::string name() const = 0;
  // Once, after the settings are read and before any other call.
  virtual Result<> start(const DomainContext& host, Handlers& handlers) = 0;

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
