// A telescope in geometric optics: wind-blown turbulence, a mirror with Gaussian influence, and
// Shack-Hartmann sensors of 10 x 10 subapertures whose spots follow the local tilt.
#pragma once

#include <complex>

#include "rtc/core/model.h"

namespace davit::sim {

using Images = std::vector<std::vector<float>>;

class Optics {
 public:
  // A sensor for each alignment, with the pupil really lying so on its lenslets.
  explicit Optics(const std::vector<rtc::Alignment>& alignments);

  // With true calibrations and alignments.
  const rtc::Model& model() const { return model_; }
  // 1 where the square grid has an actuator.
  static rtc::Matrix actuator_map();
  // The true D of aligned sensors.
  rtc::Matrix interaction() const;
  // Raw pixels, with read noise, not yet rounded. `seeing` scales the turbulence, and
  // `brightness` the stars.
  Images expose(std::uint64_t frame, std::span<const double> mirror, double seeing = 1,
                double brightness = 1) const;

 private:
  using Point = std::complex<double>;  // In subapertures, from the middle of the pupil.
  struct Wave {
    Point number;
    double phase;
    double tilt;
  };
  struct Lenslet {
    int pixel;
    Point place;  // In the pupil.
    Point turn;
    std::vector<Point> influence;  // Each actuator's tilt here.
  };
  rtc::Model model_;
  std::vector<Point> actuators_;
  std::vector<Wave> waves_;
  std::vector<std::vector<Lenslet>> lenslets_;
};

}  // namespace davit::sim
