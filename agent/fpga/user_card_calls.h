#pragma once

#include "agent/fpga/lease_manager.h"
#include "fpga/allocation.h"

namespace davit::agent {

// What users' own processes ask about cards: another module for a running job, and on a host
// without a batch system a lease too. Thread-safe.
class UserCardCalls {
 public:
  UserCardCalls(const CardContext& context, ImageResolver& resolver, const ImageAccess& access,
                LeaseManager& leases, batch::BatchSystem& batch);

  void add_calls(LocalHandlers& handlers);

 private:
  Result<JobFile> lease_to_process(JobId process, const batch::CardRequest& cards,
                                   const LocalCall& call);
  Result<local::ModuleResponse> request_module(const local::ModuleRequest& request,
                                               const LocalCall& call);
  Result<fpga::LoadKind> change_lease(const fpga::Card& card, const std::string& module,
                                      Instant deadline);
  std::optional<fpga::Card> card_of(JobId job, uid_t user, const std::string& bdf) const;

  NodeStore& store_;
  ImageCache& cache_;
  ImageResolver& resolver_;
  const ImageAccess& access_;
  LeaseManager& leases_;
  batch::BatchSystem& batch_;
  const FixedSettings settings_;
  std::atomic<std::uint64_t> last_change_{0};
};

}  // namespace davit::agent
