#pragma once

#include "agent/domain.h"
#include "agent/fpga/card_context.h"
#include "agent/fpga/images/image_access.h"
#include "agent/fpga/images/image_resolver.h"
#include "agent/job/false_holds.h"
#include "agent/job/feature_publisher.h"
#include "agent/job/job_owners.h"
#include "common/mutex.h"

namespace davit::agent {

// Gives jobs their cards and takes them back. A card has at most one lease, a job gets all its
// cards or none, and no card opens to a user before the lease is stored. Thread-safe.
class LeaseManager {
 public:
  LeaseManager(const CardContext& context, ImageResolver& resolver, ImageAccess& access,
               FeaturePublisher& publisher, batch::BatchSystem& batch, JobOwners& owners,
               const Domains& domains);

  // Starts to check the leases against Slurm, now and then.
  void start();

  // Leaves the outcome in the job's file. Asking twice for one run of a job leases nothing twice.
  Result<> prepare(JobId id, Instant deadline, bool without_options = false);
  // The same for a job that is known already. A failure has no effect on the job.
  Result<> lease_cards(const StartingJob& starting, Instant deadline);
  // After a job's lease has changed, for its later steps.
  Result<> renew_job_file(JobId id);
  // For a job whose prolog has no slurmd to report to. Slurm would wait for it for ever.
  Result<> abandon(JobId id);
  void release(JobId id);
  // Releases the cards of jobs whose epilog did not reach the agent.
  void release_orphans();

 private:
  // An `unavailable` or `timeout` error means that another node, or a later try, may do better.
  Result<> serve(StartingJob starting, Instant deadline);
  // These two take a lease for each card, all with one claim.
  Result<> gather_cards(const batch::Request& request, std::vector<fpga::Lease>& leases,
                        Instant deadline);
  std::size_t claim_cards(const batch::Request& request, std::vector<fpga::Lease>& leases);
  // As the vendor's library numbers them.
  void sort_by_number(std::vector<fpga::Card>& cards) const;
  Result<> check_launch_is_not_lost(const batch::Job& job, WallTime known_start, Instant deadline);
  Result<> grant(const fpga::Lease& lease, const batch::Job& job, Duration setup);
  Result<> admit(const StartingJob& starting);
  // Returns whether there were any. Their time counts as usage until `ended`.
  bool drop_leases(const std::function<bool(const fpga::Lease&)>& selected, WallTime ended);
  bool drop_leases_of(JobId id);
  void count_time_so_far(const fpga::Card& card);

  NodeStore& store_;
  fpga::Driver& driver_;
  ImageCache& cache_;
  ImageResolver& resolver_;
  ImageAccess& access_;
  FeaturePublisher& publisher_;
  batch::BatchSystem& batch_;
  JobOwners& owners_;
  const Domains& domains_;
  const Shared<Settings>& settings_;
  const Clock& clock_;
  const std::string node_;
  const RunDir run_dir_;
  const Prolog prolog_;
  FalseHolds false_holds_{batch_, clock_};

  std::atomic<std::uint64_t> last_claim_{0};
  Mutex mutex_;
  Condition finished_;
  std::set<JobId> preparing_ DAVIT_GUARDED_BY(mutex_);
  PeriodicThread thread_;
};

}  // namespace davit::agent
