#pragma once

#include <array>

#include "rtc/core/plan.h"

namespace davit::rtc {

// The linear map W that resamples each sensor's slope maps, bicubically, onto the grid that the
// matrices assume: M = W s - reference. Engines give s - reference, and W is folded into R, so the
// loop itself never applies it.
class Registration {
 public:
  explicit Registration(const Model& model);

  // M for the plan's sensors, from what an engine measured.
  void slopes(const Plan& plan, std::span<const float> measured, std::span<float> out) const;
  // Applies W to `values`, which are those of whole sensors.
  void resample(Range slopes, std::span<double> values) const;
  // Whether W is anything but I.
  bool resamples() const { return !points_.empty(); }
  // A panel of R, as [slope][row in the panel], times W.
  void fold(const float* panel, float* out) const;
  // M when every spot is at its reference.
  std::span<const double> bias() const { return bias_; }

 private:
  // A subaperture of a sensor that is out of alignment.
  struct Point {
    int slope;  // Its x. Each y is `half` further.
    int half;
    double cosine;
    double sine;
    std::array<int, 16> source;
    std::array<double, 16> weight;
  };
  void add_points(const Sensor& sensor, int first_slope);

  std::vector<Point> points_;
  std::vector<double> bias_;
};

}  // namespace davit::rtc
