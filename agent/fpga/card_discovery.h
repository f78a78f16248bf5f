#pragma once

#include <future>

#include <map>
#include <memory>

#include "agent/fpga/card_worker.h"
#include "agent/fpga/device_watch.h"
#include "common/mutex.h"

namespace davit::agent {

// Finds the cards that the allow-list admits, and keeps a worker running for each.
class CardDiscovery {
 public:
  explicit CardDiscovery(CardContext context);
  ~CardDiscovery();

  // Returns once the cards that are there now are in the store, or after `patience` if one hangs.
  void start(Duration patience);
  void rescan();
  // After a change to the catalog, which can make a card wipeable or end that.
  void review_wipes();

 private:
  void update_list(Duration patience);
  void read_new_cards(const std::vector<fpga::PciAddress>& addresses, Duration patience);
  void add_card(const fpga::PciAddress& address, const fpga::Reading& reading);
  void update_workers();

  const CardContext context_;
  std::map<std::string, std::future<Result<fpga::Reading>>> first_readings_;  // By address.
  Mutex mutex_;
  std::map<int, std::unique_ptr<CardWorker>> card_workers_ DAVIT_GUARDED_BY(mutex_);
  std::optional<DeviceWatch> device_watch_;
  PeriodicThread thread_;
};

}  // namespace davit::agent
