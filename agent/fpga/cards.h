#pragma once

#include "agent/fpga/card_discovery.h"
#include "agent/fpga/lease_manager.h"
#include "agent/fpga/takeover.h"
#include "agent/fpga/trouble_reporter.h"
#include "agent/fpga/user_card_calls.h"

namespace davit::agent {

// All that the agent does with FPGAs, wired together. Start here to follow a job's cards:
// LeaseManager chooses them, ImageResolver their image, and each CardWorker programs its own.
class Cards {
 public:
  struct Dependencies {
    NodeStore& store;
    Catalog& catalog;
    fpga::Driver& driver;
    ImageCache::Fetch fetch;
    FeaturePublisher& publisher;
    batch::BatchSystem& batch;
    JobOwners& owners;
    const Domains& domains;  // They take part in each prolog and epilog.
    const Shared<Settings>& settings;
    const Clock& clock;
    ImageSupply::GiveBack give_back;  // Empty without a manager.
  };

  explicit Cards(const Dependencies& given);

  // Returns once the cards are listed, or after `patience` if one hangs.
  void start(Duration patience);
  // Once the domains have started. It looks for leases whose jobs ended while the agent was down.
  void watch_leases() {
    leases_.start();
    troubles_.start();
  }
  void add_calls(LocalHandlers& handlers);

  void catalog_changed();
  void rescan() { discovery_.rescan(); }

 private:
  ImageCache cache_;
  WipeImages wipe_images_;
  const CardContext context_;
  ImageSupply supply_;
  ImageResolver resolver_;
  ImageAccess access_;
  LeaseManager leases_;
  UserCardCalls user_calls_;
  TroubleReporter troubles_;
  Takeover takeover_;
  CardDiscovery discovery_;
};

// One that hands each card to the vendor's driver that knows it.
std::unique_ptr<fpga::Driver> open_drivers(const FixedSettings& fixed);

}  // namespace davit::agent
