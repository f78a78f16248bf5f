#pragma once

#include <map>
#include <memory>

#include "agent/fpga/card_worker.h"
#include "agent/fpga/device_watch.h"

namespace davit::agent {

// Finds the cards that the allow-list admits, and keeps a tender running for each.
class CardKeeper {
 public:
  explicit CardKeeper(Workshop workshop);
  ~CardKeeper();

  // Returns once the cards that are there now are in the ledger.
  void start();
  void rescan();
  // After a change to the catalog, which can make a card wipeable or end that.
  void review_wipes();

 private:
  void update_list();
  void add_card(const fpga::PciAddress& address);
  void update_tenders();

  const Workshop workshop_;
  std::mutex mutex_;
  std::map<int, std::unique_ptr<Tender>> tenders_;
  std::optional<DeviceWatch> device_watch_;
  Worker worker_;
};

}  // namespace davit::agent
