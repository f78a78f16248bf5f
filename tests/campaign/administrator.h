#pragma once

#include <atomic>
#include <thread>

#include "tests/campaign/stage.h"

namespace davit::test::campaign {

// Makes changes all through the campaign, whatever is down, and remembers those that `davit`
// acknowledged.
class Administrator {
 public:
  Administrator(const Stage& stage, std::uint64_t seed);

  struct Account {
    int acknowledged = 0;
    Strings lost;
  };
  // Stops, and looks for every change. Nothing may be down.
  Account audit();

 private:
  void add_firmware();
  void drain_a_card();
  void start_an_operation();

  const Stage& stage_;
  Dice dice_;
  Strings firmware_;
  Account account_;
  std::string failure_;
  std::jthread thread_;
};

}  // namespace davit::test::campaign
