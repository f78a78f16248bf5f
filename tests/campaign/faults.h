#pragma once

#include <future>
#include <map>

#include "tests/campaign/stage.h"

namespace davit::test::campaign {

// Breaks things, and mends each after a few seconds. One host has one fault at a time, and the
// faults of different hosts overlap.
class Saboteur {
 public:
  explicit Saboteur(const Stage& stage) : stage_(stage) {}

  // Waits until the host that it draws is whole, and returns while the fault lasts.
  void strike(Dice& dice);
  void await_mending();
  const std::map<std::string, int>& counts() const { return counts_; }

 private:
  struct Fault {
    std::string kind;
    std::string node;
    Duration length;
  };
  void inflict(const Fault& fault) const;
  void damage_page(const Fault& fault) const;
  void damage_image(const Fault& fault) const;
  void jump_clock(const Fault& fault, const std::string& daemon) const;
  void add_bad_version(const Fault& fault) const;
  void restore_backup() const;

  const Stage& stage_;
  Strings deck_;
  std::map<std::string, Instant> rebooting_until_;
  std::map<std::string, std::future<void>> lasting_;
  std::map<std::string, int> counts_;
};

}  // namespace davit::test::campaign
