#include "sim/rtc/optics.h"

#include <numbers>
#include <random>

#include "rtc/check/synthetic.h"

namespace davit::sim {
namespace {

using Complex = std::complex<double>;

constexpr int kGrid = 10;
constexpr int kSide = 8;
constexpr int kSubapertures = 80;
constexpr double kSpotWidth = 0.9;  // In pixels.
constexpr double kSpotPeak = 3000;
constexpr Complex kWind(0.016, 0.01);  // Subapertures a frame.
constexpr double kTurn = 2 * std::numbers::pi;

double dot(Complex a, Complex b) { return a.real() * b.real() + a.imag() * b.imag(); }

Complex place_of(int cell, int side) {
  const int row = cell / side;
  return Complex(cell % side, row) - Complex(side - 1, side - 1) / 2.0;
}

// The gradient of a bump that lifts its neighbours by 15%.
Complex tilt_of_bump(Complex offset) {
  const double fall = std::log(0.15);
  return 2 * fall * offset * std::exp(fall * std::norm(offset));
}

void add_spot(std::vector<float>& image, int corner, Complex shift) {
  const auto profile = [](double centre) {
    std::array<double, kSide> values{};
    for (int i = 0; i < kSide; ++i) {
      const double distance = (i - (kSide - 1) / 2.0 - centre) / kSpotWidth;
      values[i] = std::exp(-distance * distance / 2);
    }
    return values;
  };
  const auto across = profile(shift.real());
  const auto down = profile(shift.imag());
  for (int y = 0; y < kSide; ++y) {
    float* row = image.data() + corner + y * kGrid * kSide;
    for (int x = 0; x < kSide; ++x) row[x] = static_cast<float>(kSpotPeak * across[x] * down[y]);
  }
}

}  // namespace

rtc::Matrix Optics::actuator_map() {
  rtc::Matrix map(kGrid + 1, kGrid + 1);
  for (int cell = 0; cell < map.rows * map.columns; ++cell)
    map.values[cell] = std::abs(place_of(cell, map.rows)) < 5.5 ? 1 : 0;
  return map;
}

Optics::Optics(const std::vector<rtc::Alignment>& alignments) {
  const rtc::Matrix map = actuator_map();
  for (int cell = 0; cell < map.rows * map.columns; ++cell) {
    if (map.values[cell] != 0) actuators_.push_back(place_of(cell, map.rows));
  }
  const auto count = static_cast<int>(alignments.size());
  model_ = rtc::synthetic_model(
      {2 * kSubapertures * count, static_cast<int>(actuators_.size()), count, kSide, 5, kGrid});
  for (int index = 0; index < count; ++index) {
    rtc::Sensor& sensor = model_.sensors[index];
    const rtc::Alignment& pupil = sensor.alignment = alignments[index];
    std::ranges::fill(sensor.reference, 0);
    const Complex turn = std::polar(1.0, pupil.rotation * kTurn / 360);
    auto& lenslets = lenslets_.emplace_back();
    for (int cell = 0; cell < kGrid * kGrid; ++cell) {
      if (sensor.valid[cell] == 0) continue;
      const Complex place = (place_of(cell, kGrid) - Complex(pupil.shift_x, pupil.shift_y)) /
                            (turn * pupil.magnification);
      Lenslet& lenslet = lenslets.emplace_back(
          Lenslet{(cell / kGrid * sensor.width + cell % kGrid) * kSide, place, turn, {}});
      for (const Complex actuator : actuators_) {
        lenslet.influence.push_back(tilt_of_bump(place - actuator));
      }
    }
  }
  // Kolmogorov's spectrum, sampled evenly in the logarithm, up to what the mirror can follow.
  std::mt19937 random(1);
  const auto angle = [&] { return kTurn * static_cast<double>(random() % 1000) / 1000; };
  for (int i = 0; i < 24; ++i) {
    const double cycles = 0.02 * std::pow(10, i / 23.0);
    waves_.push_back(
        {std::polar(kTurn * cycles, angle()), angle(), 0.3 * std::pow(cycles, 1 / 6.0)});
  }
}

rtc::Matrix Optics::interaction() const {
  rtc::Matrix matrix(model_.slopes(), model_.mirror.actuators());
  int row = 0;
  for (const rtc::Sensor& sensor : model_.sensors) {
    for (int cell = 0; cell < kGrid * kGrid; ++cell) {
      if (sensor.valid[cell] == 0) continue;
      for (int i = 0; i < matrix.columns; ++i) {
        const Complex tilt = tilt_of_bump(place_of(cell, kGrid) - actuators_[i]);
        matrix[row][i] = static_cast<float>(tilt.real());
        matrix[row + kSubapertures][i] = static_cast<float>(tilt.imag());
      }
      ++row;
    }
    row += kSubapertures;
  }
  return matrix;
}

Images Optics::expose(std::uint64_t frame, std::span<const double> mirror, double seeing,
                      double brightness) const {
  Images images;
  std::minstd_rand noise(frame + 1);
  for (std::size_t index = 0; index < lenslets_.size(); ++index) {
    const rtc::Sensor& sensor = model_.sensors[index];
    auto& image = images.emplace_back(sensor.dark.size());
    // Each sensor looks at another star.
    const Complex drift =
        kWind * static_cast<double>(frame) + std::polar(0.05, static_cast<double>(index));
    for (const Lenslet& lenslet : lenslets_[index]) {
      Complex tilt;
      for (const Wave& wave : waves_) {
        tilt += seeing * wave.tilt * wave.number / std::abs(wave.number) *
                std::cos(dot(wave.number, lenslet.place - drift) + wave.phase);
      }
      for (std::size_t i = 0; i < mirror.size(); ++i) tilt += mirror[i] * lenslet.influence[i];
      add_spot(image, lenslet.pixel, tilt * lenslet.turn);
    }
    for (std::size_t i = 0; i < image.size(); ++i) {
      image[i] =
          (image[i] * static_cast<float>(brightness) + sensor.background[i]) / sensor.flat[i] +
          sensor.dark[i] + static_cast<float>(noise() % 512) / 128 - 2;
    }
  }
  return images;
}

}  // namespace davit::sim
