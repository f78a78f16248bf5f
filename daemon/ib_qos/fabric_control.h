// Plans, applies and verifies, through the agents on the subnet managers' hosts.
#pragma once

#include "daemon/ib_qos/settings.h"
#include "daemon/nodes/agent_calls.h"
#include "ib_qos/calls.h"

namespace davit::manager {

// For one request. The caller lets only one run at a time.
class FabricControl {
 public:
  FabricControl(AgentCalls& agents, QosSettings settings)
      : agents_(agents), settings_(std::move(settings)) {}

  Result<ib::Proposal> plan();
  // Changes nothing if the plan has an error, unless `force`; if the site only verifies; or if
  // it is cancelled before the agent begins.
  Result<ib::Proposal> apply(bool force, const AgentCalls::Cancelled& cancelled);
  Result<ib::Verification> verify(bool repair);

  // Only reads the subnet managers' files, as the three above do first.
  Result<> read_site() { return find_master(false); }
  bool has_read_site() const { return has_read_site_; }
  // The levels that nothing but jobs use, by those files. Fails if they do not tell.
  Result<ib::LevelMask> closable() const;

 private:
  struct Standby {
    std::string host;
    Result<ib::ManagerState> state;
  };

  // Which of the calls that take a FabricOrder.
  using Verb = v1::FabricOrder* (v1::AgentCall::*)();

  Result<v1::AgentAnswer> ask(const std::string& host, Verb verb, ib::FabricOrder order = {},
                              const AgentCalls::Cancelled& cancelled = {}) const;
  Result<ib::Survey> survey_from(const std::string& host) const;
  Result<> find_master(bool ask_paths);
  Result<ib::Survey> survey(bool ask_paths);
  ib::Findings obstacles(const ib::Survey& fabric, const ib::Plan& plan) const;
  std::optional<std::string> obstacle_to_repair(const ib::Survey& fabric, bool as_planned) const;
  Strings site_problems(const Result<ib::Plan>& planned) const;
  Strings standby_problems(bool repair) const;
  Strings update_standbys(const ib::TableKeys& keys, bool write_policy) const;

  AgentCalls& agents_;
  QosSettings settings_;
  std::string host_;  // The master's, or failing that one that answers.
  ib::ManagerState state_;
  std::vector<Standby> standbys_;
  bool has_read_site_ = false;
};

}  // namespace davit::manager
