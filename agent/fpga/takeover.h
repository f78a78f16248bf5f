#pragma once

#include "agent/settings.h"
#include "agent/state/node_store.h"
#include "batch/batch_system.h"
#include "common/periodic_thread.h"

namespace davit::agent {

// Takes the node's cards over when the agent stops observing, and hands them back when it starts.
// Neither disturbs a job: a card changes hands only when no job can be counting on it.
class Takeover {
 public:
  Takeover(NodeStore& store, batch::BatchSystem& batch, const Shared<Settings>& settings);

  // Before any other thread uses the store.
  void start();
  void wake() { thread_.wake(); }

 private:
  Duration step();
  void hand_back();
  Result<> take_over();
  // The jobs that are running here and began by then. Each may go on opening every card.
  Result<std::vector<JobId>> exempt_jobs(WallTime began_by) const;

  NodeStore& store_;
  batch::BatchSystem& batch_;
  const Shared<Settings>& settings_;
  const FixedSettings fixed_;
  std::optional<std::vector<JobId>> earlier_jobs_;
  log::Outage outage_{"taking over the cards"};
  PeriodicThread thread_;
};

// Stores who may open the card, unless that is stored already. It comes before the card is closed.
// The file's presence also has udev close the card from then on.
void remember_access(const Path& state_dir, const fpga::Card& card);

// Publishing, for an observer. It writes only to take back what the node offered before.
Result<batch::Offer> withdraw_offer(batch::BatchSystem& batch, const std::string& node);

}  // namespace davit::agent
