#pragma once

#include "common/model/usage.h"
#include "fpga/card.h"

namespace davit::agent {

// The usage that the manager has not confirmed yet. It is part of the node's state, so a count is
// stored in one write with the lease or load that it counts.
struct UsageMeter {
  static constexpr std::size_t kMostOpenRows = 200;

  struct Running {
    int card = 0;
    uid_t user = 0;
    std::string firmware;
    WallTime counted_until;
    // The same moment on the monotonic clock, which measures. The first release stored none.
    Duration counted_until_uptime{};
    std::string account;
    bool operator==(const Running&) const = default;
  };

  std::vector<Running> running;
  std::vector<UsageRow> open;  // Never sent, so they may still change.
  UsageBatch sealed;           // It keeps its epoch and id when it has no rows.

  bool operator==(const UsageMeter&) const = default;
  // Counts the card's time until now, or until its job `ended`, and goes on with the lease that it
  // has now, if any.
  void follow(const fpga::Card& card, const Clock& clock, WallTime ended = WallTime::max());
  void count_load(const fpga::Card& card, const fpga::Image& image, WallTime time);
  void count_job(const fpga::Lease& lease, Duration queued, Duration setup, WallTime time);
  // Makes the open rows the next batch, unless the last one is still unconfirmed.
  void seal(WallTime time);

 private:
  // Its start is `time`'s hour.
  void add(WallTime time, UsageRow more);
  void merge_oldest_hours();
};

}  // namespace davit::agent
