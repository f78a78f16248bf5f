#pragma once

#include <map>
#include <span>

#include "daemon/registry.h"

namespace davit::manager {

struct Step {
  CardId card;
  std::string bdf;
  std::string state = "pending";  // Then done or failed; or skipped from the start.
  std::string detail;
  std::string digest;
};

struct Operation {
  std::int64_t id = 0;
  std::vector<Step> steps;
};

// Work on cards that may have to wait for their jobs. It is stored with a deadline, and goes on
// whether or not anybody watches. Each pending step reaches its agent as an order. Thread-safe.
class Operations {
 public:
  struct Terms {
    Duration timeout{};
    std::string actor;
  };

  Operations(Database& database, Registry& registry) : database_(database), registry_(registry) {}

  Result<Operation> reprogram(const Strings& nodes, const Firmware& firmware, const Terms& terms);
  Result<Operation> reset(std::span<const CardId> cards, const Terms& terms);
  // The details of pending steps say what they are waiting for.
  Result<Operation> get(std::int64_t id) const;

  // The oldest pending order for each card, by PCI address.
  Result<std::map<std::string, fpga::Order>> orders_for(const std::string& node) const;
  Result<> take_results(const std::string& node, std::span<const fpga::OrderResult> results);
  // Fails the steps that are past their deadline, and forgets operations a week after it.
  Result<> expire(WallTime time);

 private:
  Result<Operation> start(std::string_view kind, const FirmwareId& firmware,
                          std::span<const Step> steps, const Terms& terms);
  std::string what_it_waits_for(const CardId& id) const;

  Database& database_;
  Registry& registry_;
};

}  // namespace davit::manager
