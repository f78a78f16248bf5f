// A large telescope in linear optics: layers of von Karman turbulence, mirrors with Gaussian
// influence, and sensors in Fried's geometry. Places are in subapertures of 0.5 m, and wavefronts
// in micrometres. A step of one across a subaperture moves its spot by a pixel.
#pragma once

#include <array>
#include <complex>

#include "common/result.h"
#include "rtc/core/interaction.h"

namespace davit::sim {

struct TelescopeDesign {
  using Direction = std::complex<double>;  // In arc seconds.
  struct Layer {
    double height;  // In metres.
    double share;   // Of the turbulence.
  };
  struct Mirror {
    double height;
    double pitch;
  };

  // Six guide stars and three mirrors.
  static TelescopeDesign tomography(int across);
  static TelescopeDesign one_mirror(int across);

  int across;  // Subapertures.
  std::vector<Direction> guide_stars, targets;
  std::vector<Layer> layers;
  std::vector<Mirror> mirrors;
};

class LargeTelescope {
 public:
  explicit LargeTelescope(TelescopeDesign design);

  int sensors() const { return static_cast<int>(design_.guide_stars.size()); }
  int slopes() const { return sensors() * 2 * static_cast<int>(cells_.size()); }
  int actuators() const { return static_cast<int>(actuators_.size()); }
  // Of each sensor.
  rtc::Matrix mask() const;
  rtc::Matrix interaction() const;
  // The R that leaves the least variance towards the targets.
  Result<rtc::Matrix> minimum_variance() const;

  // Blows the turbulence past for so many frames, at 500 Hz.
  void record_sky(int frames);
  // With noise, which is the same whenever a frame is measured.
  std::vector<float> measure(int frame, std::span<const float> command) const;
  // The wavefront's variance without piston, averaged over the targets.
  double variance(int frame, std::span<const float> command) const;

 private:
  using Point = std::complex<double>;
  struct Actuator {
    Point place;
    TelescopeDesign::Mirror mirror;
  };
  struct View {
    TelescopeDesign::Direction direction;
    rtc::SparseLines influence;  // By corner.
    rtc::Matrix sky;             // Frames x corners.
  };

  View view_towards(TelescopeDesign::Direction direction) const;
  std::vector<double> wavefront(const View& view, int frame, std::span<const float> command) const;
  // Writes the turbulence's covariance of each of `places`, seen in `direction`, with every slope.
  // `axis` is that of a slope there, or none for the wavefront.
  void covariances(TelescopeDesign::Direction direction, std::span<const Point> places,
                   std::optional<int> axis, double* out) const;

  TelescopeDesign design_;
  std::vector<Point> cells_, corners_;  // Whole numbers. A cell is given by its first corner.
  std::vector<std::array<int, 4>> corners_of_;
  std::vector<Actuator> actuators_;
  std::vector<View> guides_, targets_;
};

}  // namespace davit::sim
