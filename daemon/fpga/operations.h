#pragma once

#include <map>
#include <span>

#include "common/mutex.h"
#include "daemon/fpga/operation_steps.h"
#include "daemon/nodes/node_registry.h"

namespace davit::manager {

struct Operation {
  std::int64_t id = 0;
  std::vector<Step> steps;
  std::string kind;
  std::string state;  // running, done, failed or cancelled.
  std::string stage;  // Of a running shell change.
  std::string subject;
  Strings nodes;
  std::string actor;
  std::optional<JobId> job;
  std::string detail;
  WallTime deadline;
};

// Work on cards that may have to wait for their jobs. It is stored with a deadline, and goes on
// whether or not anybody watches. Each pending step reaches its agent as an order. Thread-safe.
class Operations {
 public:
  struct Terms {
    Duration timeout{};
    std::string actor;
    std::uint32_t at_once = 0;  // Nodes. 0 for all.
    std::optional<std::uint32_t> max_failures;
  };

  Operations(Database& database, NodeRegistry& registry)
      : database_(database), registry_(registry) {}

  Result<Operation> reprogram(const Strings& nodes, const Firmware& firmware, const Terms& terms);
  Result<Operation> reset(std::span<const CardId> cards, const Terms& terms);
  // What a rollback must do to the catalog first, if the operation rolled a version out.
  struct Reversal {
    FirmwareId withdrawn;
    FirmwareId restored;
  };
  // Fails unless it is a reprogramming that has ended.
  Result<std::optional<Reversal>> plan_reversal(std::int64_t id,
                                                std::span<const Firmware> catalog) const;
  Result<Operation> roll_back(std::int64_t id, std::span<const Firmware> catalog,
                              const std::optional<Reversal>& reversal, Terms terms);
  // A load that has begun still ends.
  Result<> cancel(std::int64_t id, const std::string& actor);
  // The details of open steps say what they are waiting for.
  Result<Operation> get(std::int64_t id) const;
  // Oldest first.
  Result<std::vector<Operation>> list() const;

  // The oldest pending order for each card, by PCI address.
  Result<std::map<std::string, fpga::Order>> orders_for(const std::string& node) const;
  Result<> take_results(const std::string& node, std::span<const fpga::OrderResult> results);
  // Fails the steps that are past their deadline, and forgets operations a week after it.
  Result<> expire(WallTime time);

 private:
  Result<Operation> start(std::string_view kind, const FirmwareId& firmware,
                          std::span<const Step> steps, const Terms& terms);
  Result<std::vector<Operation>> read(std::optional<std::int64_t> id) const;
  std::string what_it_waits_for(const CardId& id) const;

  Database& database_;
  NodeRegistry& registry_;
  // Every heartbeat repeats a node's last results. Those that are stored need no look at the store.
  Mutex mutex_;
  std::map<std::string, std::vector<fpga::OrderResult>> results_taken_ DAVIT_GUARDED_BY(mutex_);
};

}  // namespace davit::manager
