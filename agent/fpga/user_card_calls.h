#pragma once

#include "agent/fpga/lease_manager.h"
#include "fpga/allocation.h"

namespace davit::agent {

// What users' own processes ask about cards: another module for a running job, and on a host
// without a batch system a lease too. Thread-safe.
class UserCardCalls {
 public:
  UserCardCalls(NodeStore& store, ImageResolver& resolver, LeaseManager& leases,
                batch::BatchSystem& batch, const FixedSettings& settings);

  void add_calls(Handlers& handlers);

 private:
  Result<JobFile> lease_to_process(const Call& call, const batch::CardRequest& lease_change);
  Result<Json> request_module(const Call& call);
  Result<fpga::LoadKind> change_lease(const fpga::Card& card, const std::string& module,
                                      Instant deadline);
  std::optional<fpga::Card> card_of(JobId job, uid_t user, const std::string& bdf) const;

  NodeStore& store_;
  ImageResolver& resolver_;
  LeaseManager& leases_;
  batch::BatchSystem& batch_;
  const FixedSettings settings_;
  std::atomic<std::uint64_t> last_change_{0};
};

}  // namespace davit::agent
