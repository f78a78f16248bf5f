#include "rtc/check/reference.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <utility>

namespace davit::rtc {
namespace {

// x + iy, for places on the grid and for slopes alike.
using Complex = std::complex<double>;
struct Spot {
  Complex place;
  Complex slope;
};

std::optional<Complex> centre_of_gravity(const Sensor& sensor, const std::vector<float>& image,
                                         int column, int row) {
  double flux = 0;
  double deficit = 0;
  Complex moment;
  for (int j = 0; j < sensor.size; ++j) {
    for (int i = 0; i < sensor.size; ++i) {
      const int at = (sensor.first_y + row * sensor.size + j) * sensor.width + sensor.first_x +
                     column * sensor.size + i;
      const double pixel =
          (double{image[at]} - sensor.dark[at]) * sensor.flat[at] - sensor.background[at];
      const double light = std::max(pixel - sensor.threshold, 0.0) * sensor.weights[at];
      flux += light;
      deficit += std::max(-pixel, 0.0) * sensor.weights[at];
      moment += light * Complex(i, j);
    }
  }
  if (flux <= sensor.min_flux) return {};
  const double noise = deficit / 0.4 / sensor.size;
  if (sensor.threshold == 0 && sensor.min_flux == 0 && flux - deficit <= 5 * noise) return {};
  return moment / flux - Complex(1, 1) * ((sensor.size - 1) / 2.0);
}

// Keys's cubic convolution kernel, with a = -1/2.
double keys(double distance) {
  const double d = std::abs(distance);
  if (d < 1) return 1.5 * d * d * d - 2.5 * d * d + 1;
  return -0.5 * d * d * d + 2.5 * d * d - 4 * d + 2;
}

Complex registered(const Sensor& sensor, const std::vector<Spot>& spots, const Spot& spot) {
  const Alignment& pupil = sensor.alignment;
  if (pupil == Alignment{}) return spot.slope;
  const Complex turn = std::polar(1.0, pupil.rotation * std::numbers::pi / 180);
  const Complex middle((sensor.grid_x - 1) / 2.0, (sensor.grid_y - 1) / 2.0);
  const Complex source = middle + (spot.place - middle) * turn * pupil.magnification +
                         Complex(pupil.shift_x, pupil.shift_y);
  Complex sum;
  for (int j = -1; j <= 2; ++j) {
    for (int i = -1; i <= 2; ++i) {
      const Complex sample(std::floor(source.real()) + i, std::floor(source.imag()) + j);
      const auto distance = [&](const Spot& other) {
        const Complex gap = other.place - sample;
        return gap.real() * gap.real() + gap.imag() * gap.imag();
      };
      const Spot* nearest = spots.data();
      for (const Spot& other : spots) {
        if (distance(other) < distance(*nearest)) nearest = &other;
        if (other.place == sample) break;
      }
      sum += nearest->slope * keys((sample - source).real()) * keys((sample - source).imag());
    }
  }
  return sum / turn;
}

void append_slopes(const Sensor& sensor, const std::vector<float>& image,
                   std::vector<double>& out) {
  if (sensor.ready_slopes) {
    auto reference = sensor.reference.begin();
    for (std::size_t i = 0; i < image.size(); ++i) {
      if (sensor.valid[i] != 0) out.push_back(double{image[i]} - *reference++);
    }
    return;
  }
  const std::size_t count = sensor.slopes() / 2;
  const auto reference = [&](std::size_t i) {
    return Complex(sensor.reference[i], sensor.reference[count + i]);
  };
  std::vector<Spot> spots;
  for (int row = 0; row < sensor.grid_y; ++row) {
    for (int column = 0; column < sensor.grid_x; ++column) {
      if (sensor.valid[row * sensor.grid_x + column] == 0) continue;
      const auto centre = centre_of_gravity(sensor, image, column, row);
      spots.push_back({Complex(column, row), centre.value_or(reference(spots.size()))});
    }
  }
  const std::size_t first = out.size();
  out.resize(first + 2 * count);
  for (std::size_t i = 0; i < count; ++i) {
    const Complex slope = registered(sensor, spots, spots[i]) - reference(i);
    out[first + i] = slope.real();
    out[first + count + i] = slope.imag();
  }
}

}  // namespace

Reference::Reference(const Model& model)
    : model_(model),
      commands_(static_cast<std::size_t>(model.delay) + 2,
                std::vector<double>(model.mirror.safe.begin(), model.mirror.safe.end())) {}

void Reference::step(const std::vector<std::vector<float>>& images, const Matrices& matrices,
                     double gain) {
  slopes_.clear();
  for (std::size_t i = 0; i < images.size(); ++i)
    append_slopes(model_.sensors[i], images[i], slopes_);

  const Mirror& mirror = model_.mirror;
  const bool integrates = matrices.law == LawKind::integrator;
  const auto whole = static_cast<std::size_t>(model_.delay);
  const double a = model_.delay - std::floor(model_.delay);
  std::vector<double> seen = slopes_;
  std::vector<double> m(mirror.actuators());
  for (int i = 0; i < mirror.actuators(); ++i)
    m[i] = a * commands_[whole + 1][i] + (1 - a) * commands_[whole][i] - mirror.safe[i];
  for (int j = 0; j < std::ssize(seen) && !integrates; ++j)
    matrices.interaction.visit_row(j, [&](int i, double response) { seen[j] -= response * m[i]; });

  const std::vector<double>& last = commands_[0];
  const double kept = (integrates ? 1 : 1 - gain) - model_.leak_of(matrices.law);
  std::vector<double> command(last.size());
  for (int i = 0; i < mirror.actuators(); ++i) {
    double e = 0;
    for (int j = 0; j < std::ssize(seen); ++j) e += matrices.reconstructor[i][j] * seen[j];
    double c = mirror.safe[i] + gain * e + kept * (last[i] - mirror.safe[i]);
    c = std::clamp(c, last[i] - mirror.slew, last[i] + mirror.slew);
    c = std::clamp<double>(c, mirror.min, mirror.max);
    command[i] = mirror.dead[i] != 0 ? mirror.safe[i] : c;
  }
  commands_.push_front(std::move(command));
  commands_.pop_back();
}

void RelativeError::add(std::span<const float> found, std::span<const double> expected) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    difference_ += (found[i] - expected[i]) * (found[i] - expected[i]);
    size_ += expected[i] * expected[i];
  }
}

double RelativeError::value() const { return std::sqrt(difference_ / size_); }

}  // namespace davit::rtc
