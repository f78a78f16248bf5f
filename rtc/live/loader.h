#pragma once

#include "common/periodic_thread.h"
#include "rtc/live/cores.h"
#include "rtc/live/loop.h"
#include "rtc/live/preparation.h"

namespace davit::rtc {

struct LoadOrder {
  std::uint32_t id = 0;        // Counts attempts.
  std::uint32_t matrices = 0;  // The generation that they will be.
  MatrixFiles files;           // An empty path stands for the file in use.
  bool sensors = false;        // Whether their files are read again too.
};

// Puts new matrices into the bank that the loop is not using, on threads of its own.
class Loader {
 public:
  struct Outcome {
    std::uint32_t id = 0;
    std::string refusal;
  };

  Loader(const LoopParts& parts, Shard rank, const Cores& cores)
      : parts_(parts), rank_(rank), cores_(cores) {}

  // Loads the first generation, and from then on takes orders.
  Result<> start();
  // The same order again does nothing.
  void order(LoadOrder order);
  Outcome outcome() const { return outcome_.get(); }

 private:
  Result<> load(std::uint32_t generation, Sources sources);
  Result<> carry_out(const LoadOrder& order);

  const LoopParts& parts_;
  Shard rank_;
  const Cores& cores_;
  std::array<Sources, 2> sources_;  // By bank.
  Shared<LoadOrder> order_;
  Shared<Outcome> outcome_;
  PeriodicThread thread_;
};

}  // namespace davit::rtc
