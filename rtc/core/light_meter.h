#pragma once

#include "rtc/core/plan.h"

namespace davit::rtc {

// Tells from a frame's fluxes whether a sensor has lost its star. It allocates only when made.
class LightMeter {
 public:
  LightMeter(const Model& model, const Plan& plan);

  // The first sensor with light in under a quarter of its subapertures, or with under `min_light`
  // of its usual flux. What is usual is learnt anew whenever the loop is open.
  std::optional<int> dark_sensor(std::span<const float> flux, bool closed);

 private:
  struct Reading {
    double min_light = 0;
    int subapertures = 0;
    int lit = 0;
    double flux = 0;
    double usual = 0;
  };

  const Plan& plan_;
  std::vector<Reading> readings_;
};

}  // namespace davit::rtc
