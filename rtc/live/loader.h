#pragma once

#include "common/periodic_thread.h"
#include "rtc/live/engines.h"
#include "rtc/live/shared_state.h"

namespace davit::rtc {

struct LoadOrder {
  std::uint32_t id = 0;        // Counts attempts.
  std::uint32_t matrices = 0;  // The generation that they will be.
  MatrixFiles files;
};

// Puts new matrices into the bank that the loop is not using, on threads of its own.
class Loader {
 public:
  struct Outcome {
    std::uint32_t id = 0;
    std::string refusal;
  };

  Loader(const Setup& setup, const Plan& plan, Engine& engine, SharedState& shared, int threads) {
    thread_.start([=, this, &setup, &plan, &engine, &shared] {
      const LoadOrder order = order_.get();
      if (order.id == outcome_.get().id) return Duration(1h);
      // A follower may not have let go of that bank yet.
      if (shared.gauges.matrices + 1 != order.matrices) return Duration(10ms);
      const auto bank = static_cast<int>(order.matrices % 2);
      Result<Terms> terms = load_matrices(setup, plan, order.files, threads, engine, bank);
      if (terms) shared.controls.terms[bank] = std::move(*terms);
      outcome_.set({order.id, terms ? "" : terms.error().message});
      return Duration(0);
    });
  }

  // The same order again does nothing.
  void order(LoadOrder order) {
    order_.set(std::move(order));
    thread_.wake();
  }
  Outcome outcome() const { return outcome_.get(); }

 private:
  Shared<LoadOrder> order_;
  Shared<Outcome> outcome_;
  PeriodicThread thread_;
};

}  // namespace davit::rtc
