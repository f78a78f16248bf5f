// Plans, applies and verifies, through the agents on the subnet managers' hosts.
#pragma once

#include "daemon/domain.h"
#include "daemon/ib_qos/settings.h"
#include "ib_qos/calls.h"

namespace davit::manager {

// For one request. The caller lets only one run at a time.
class FabricControl {
 public:
  FabricControl(const DomainContext& context, QosSettings settings)
      : context_(context), settings_(std::move(settings)) {}

  Result<ib::Proposal> plan();
  // Changes nothing if the plan has an error, unless `force`; or if the site only verifies.
  Result<ib::Proposal> apply(bool force);
  Result<ib::Verification> verify(bool repair);

 private:
  struct Standby {
    std::string host;
    Result<ib::ManagerState> state;
  };

  template <class T>
  Result<T> ask(const std::string& host, std::string_view verb, ib::FabricOrder order = {}) const;
  Result<> find_master();
  Result<ib::Survey> survey();
  ib::Findings obstacles(const ib::Survey& fabric) const;
  Strings standby_problems(bool repair) const;
  Strings update_standbys(const ib::TableKeys& keys) const;

  const DomainContext& context_;
  QosSettings settings_;
  std::string host_;  // The master's, or failing that one that answers.
  ib::ManagerState state_;
  std::vector<Standby> standbys_;
};

}  // namespace davit::manager
