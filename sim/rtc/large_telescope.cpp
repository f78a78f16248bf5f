#include "sim/rtc/large_telescope.h"

#include <cblas.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>
#include <random>

#include "rtc/io/lapack.h"

namespace davit::sim {
namespace {

using Complex = std::complex<double>;
constexpr double kTurn = 2 * std::numbers::pi;

constexpr double kSubaperture = 0.5;  // In metres.
constexpr double kFried = 0.13 / kSubaperture;
constexpr double kOuterScale = 25 / kSubaperture;
constexpr double kPerRadian = 0.5 / kTurn;  // At 500 nm.
constexpr double kSlopeNoise = 0.04;
constexpr double kObstruction = 0.28;

constexpr std::array<Complex, 4> kCorners{{{0, 0}, {1, 0}, {0, 1}, {1, 1}}};
constexpr double kSlopeWeights[2][4] = {{-0.5, 0.5, -0.5, 0.5}, {-0.5, -0.5, 0.5, 0.5}};

Complex shift_at(double height, Complex direction) {
  return direction * (height * kTurn / 360 / 3600 / kSubaperture);
}

double von_karman_covariance(double distance) {
  const double x = kTurn * std::max(distance, 1e-6) / kOuterScale;
  return 0.0858 * kPerRadian * kPerRadian * std::pow(kOuterScale / kFried, 5.0 / 3) *
         std::pow(x, 5.0 / 6) * std::cyl_bessel_k(5.0 / 6, x);
}

double von_karman_spectrum(double frequency) {
  return 0.0229 * kPerRadian * kPerRadian * std::pow(kFried, -5.0 / 3) *
         std::pow(frequency * frequency + 1 / (kOuterScale * kOuterScale), -11.0 / 6);
}

std::vector<Complex> circle_of(int count, double radius) {
  std::vector<Complex> points(count);
  for (int i = 0; i < count; ++i) points[i] = std::polar(radius, 0.3 + kTurn * i / count);
  return points;
}

// Values for each whole offset of up to `reach` in x and y.
class OffsetTable {
 public:
  template <class Value>
  OffsetTable(int reach, const Value& value) : reach_(reach) {
    for (int y = -reach; y <= reach; ++y) {
      for (int x = -reach; x <= reach; ++x) values_.push_back(value(Complex(x, y)));
    }
  }
  double operator[](Complex offset) const {
    return values_[static_cast<int>((offset.imag() + reach_) * (2 * reach_ + 1) + offset.real()) +
                   reach_];
  }
  // The table for a slope in place of the wavefront, at the offset's head or, with -1, its tail.
  OffsetTable of_slope(int axis, double end) const {
    return {reach_ - 1, [&](Complex offset) {
              double sum = 0;
              for (int i = 0; i < 4; ++i)
                sum += kSlopeWeights[axis][i] * (*this)[offset + end * kCorners[i]];
              return sum;
            }};
  }

 private:
  int reach_;
  std::vector<double> values_;
};

// Solves for `sides`, whose rows are each as long as `matrix` is wide.
Result<> solve_rows(std::vector<double> matrix, int size, std::vector<double>& sides) {
  const auto count = static_cast<int>(sides.size() / size);
  int info = 0;
  dposv_("L", &size, &count, matrix.data(), &size, sides.data(), &size, &info, 1);
  return info == 0 ? Result<>() : fail("a covariance is not positive");
}

}  // namespace

TelescopeDesign TelescopeDesign::tomography(int across) {
  std::vector<Direction> targets = circle_of(4, 20);
  targets.emplace_back();
  return {across,
          circle_of(6, 30),
          targets,
          {{0, 0.55}, {2e3, 0.12}, {6e3, 0.13}, {10e3, 0.12}, {14e3, 0.08}},
          {{0, 1}, {6e3, 1.3}, {14e3, 1.5}}};
}

TelescopeDesign TelescopeDesign::one_mirror(int across) {
  return {across, {0}, {0}, {{0, 1}}, {{0, 1}}};
}

LargeTelescope::LargeTelescope(TelescopeDesign design) : design_(std::move(design)) {
  const double radius = design_.across / 2.0;
  const Point middle(radius, radius);
  std::map<std::pair<double, double>, int> numbers;
  for (int y = 0; y < design_.across; ++y) {
    for (int x = 0; x < design_.across; ++x) {
      const double distance = std::abs(Point(x + 0.5, y + 0.5) - middle);
      if (distance > radius || distance < kObstruction * radius) continue;
      cells_.emplace_back(x, y);
      for (int i = 0; int& number : corners_of_.emplace_back()) {
        const Point corner = cells_.back() + kCorners[i++];
        const auto [found, fresh] =
            numbers.insert({{corner.real(), corner.imag()}, static_cast<int>(corners_.size())});
        if (fresh) corners_.push_back(corner);
        number = found->second;
      }
    }
  }
  for (const TelescopeDesign::Mirror& mirror : design_.mirrors) {
    const double reach =
        (radius + std::abs(shift_at(mirror.height, design_.guide_stars[0]))) / mirror.pitch + 0.8;
    const auto most = static_cast<int>(reach);
    for (int y = -most; y <= most; ++y) {
      for (int x = -most; x <= most; ++x) {
        if (std::hypot(x, y) <= reach)
          actuators_.push_back({middle + Point(x, y) * mirror.pitch, mirror});
      }
    }
  }
  for (const Complex star : design_.guide_stars) guides_.push_back(view_towards(star));
  for (const Complex target : design_.targets) targets_.push_back(view_towards(target));
}

LargeTelescope::View LargeTelescope::view_towards(Complex direction) const {
  constexpr double kCoupling = 0.2;
  constexpr double kReach = 2.6;  // In pitches.
  View view{direction, {}, {}};
  for (const Point corner : corners_) {
    for (int i = 0; i < actuators(); ++i) {
      const auto& [place, mirror] = actuators_[i];
      const double square =
          std::norm((corner + shift_at(mirror.height, direction) - place) / mirror.pitch);
      if (square <= kReach * kReach)
        view.influence.entries.push_back({i, static_cast<float>(std::pow(kCoupling, square))});
    }
    view.influence.starts.push_back(view.influence.entries.size());
  }
  return view;
}

rtc::Matrix LargeTelescope::mask() const {
  rtc::Matrix mask(design_.across, design_.across);
  for (const Point cell : cells_)
    mask[static_cast<int>(cell.imag())][static_cast<int>(cell.real())] = 1;
  return mask;
}

rtc::Matrix LargeTelescope::interaction() const {
  rtc::Matrix d(slopes(), actuators());
  int row = 0;
  for (const View& guide : guides_) {
    for (const auto& weights : kSlopeWeights) {
      for (const std::array<int, 4>& corners : corners_of_) {
        for (int i = 0; i < 4; ++i) {
          for (const auto [actuator, value] : guide.influence[corners[i]])
            d[row][actuator] += static_cast<float>(weights[i] * value);
        }
        ++row;
      }
    }
  }
  return d;
}

void LargeTelescope::covariances(Complex direction, std::span<const Point> places,
                                 std::optional<int> axis, double* out) const {
  for (const View& guide : guides_) {
    OffsetTable table(design_.across + 2, [&](Complex offset) {
      double sum = 0;
      for (const auto [height, share] : design_.layers) {
        const Complex apart = offset + shift_at(height, direction - guide.direction);
        sum += share * von_karman_covariance(std::abs(apart));
      }
      return sum;
    });
    if (axis) table = table.of_slope(*axis, 1);
    for (const int other_axis : {0, 1}) {
      const OffsetTable with_slope = table.of_slope(other_axis, -1);
      for (std::size_t row = 0; row < places.size(); ++row) {
        std::ranges::transform(cells_, out + row * slopes(),
                               [&](Point cell) { return with_slope[places[row] - cell]; });
      }
      out += cells_.size();
    }
  }
}

// R = -(H'H)^-1 H' <wavefront slopes'> <slopes slopes'>^-1, where H is the influence towards the
// targets, without piston.
Result<rtc::Matrix> LargeTelescope::minimum_variance() const {
  const std::size_t n = actuators();
  const std::size_t m = slopes();
  std::vector<double> gram(n * n);
  std::vector<double> wanted(n * m);
  for (const View& target : targets_) {
    std::vector<double> seen(corners_.size() * m);
    covariances(target.direction, corners_, {}, seen.data());
    std::vector<double> piston(n);
    std::vector<double> seen_piston(m);
    for (int corner = 0; corner < std::ssize(corners_); ++corner) {
      cblas_daxpy(slopes(), 1, &seen[corner * m], 1, seen_piston.data(), 1);
      for (const auto [i, value] : target.influence[corner]) {
        piston[i] += value;
        cblas_daxpy(slopes(), value, &seen[corner * m], 1, &wanted[i * m], 1);
        for (const auto [j, other] : target.influence[corner])
          gram[i * n + j] += double{value} * other;
      }
    }
    const double share = -1 / static_cast<double>(corners_.size());
    cblas_dger(CblasRowMajor, actuators(), slopes(), share, piston.data(), 1, seen_piston.data(), 1,
               wanted.data(), slopes());
    cblas_dger(CblasRowMajor, actuators(), actuators(), share, piston.data(), 1, piston.data(), 1,
               gram.data(), actuators());
  }
  const double ridge = 1e-3 * cblas_dasum(actuators(), gram.data(), actuators() + 1) / actuators();
  for (std::size_t i = 0; i < n; ++i) gram[i * n + i] += ridge;

  std::vector<double> covariance(m * m);
  for (int part = 0; part < 2 * sensors(); ++part)
    covariances(guides_[part / 2].direction, cells_, part % 2,
                &covariance[part * cells_.size() * m]);
  // Twice the noise, which allows for aliasing.
  for (std::size_t i = 0; i < m; ++i) covariance[i * m + i] += 4 * kSlopeNoise * kSlopeNoise;
  TRY(solve_rows(std::move(covariance), slopes(), wanted));
  std::vector<double> turned(wanted.size());
  cblas_domatcopy(CblasRowMajor, CblasTrans, actuators(), slopes(), -1, wanted.data(), slopes(),
                  turned.data(), actuators());
  TRY(solve_rows(std::move(gram), actuators(), turned));
  rtc::Matrix r(actuators(), slopes());
  for (std::size_t at = 0; at < turned.size(); ++at)
    r.values[at % n * m + at / n] = static_cast<float>(turned[at]);
  return r;
}

// Each layer is a sum of plane waves, whose frequencies rise in even steps of their logarithm.
void LargeTelescope::record_sky(int frames) {
  constexpr int kWaves = 1500;
  constexpr double kLowest = 0.1 / kOuterScale;
  const double step = std::log(1 / kLowest) / kWaves;
  const auto points = static_cast<int>(corners_.size());
  std::vector<View*> views;
  for (auto* kind : {&guides_, &targets_}) {
    for (View& view : *kind) views.push_back(&view);
  }
  for (View* view : views) view->sky = rtc::Matrix(frames, points);
  std::mt19937 random(1);
  std::uniform_real_distribution<double> angle(0, kTurn);
  rtc::Matrix in_time(frames, 2 * kWaves);
  rtc::Matrix in_space(points, 2 * kWaves);
  const auto set = [](float* row, int wave, Complex value) {
    row[2 * wave] = static_cast<float>(value.real());
    row[2 * wave + 1] = static_cast<float>(value.imag());
  };
  for (const auto [height, share] : design_.layers) {
    const Complex wind = std::polar((10 + height / 1e3) / 500 / kSubaperture, angle(random));
    std::vector<Complex> numbers;
    for (int wave = 0; wave < kWaves; ++wave) {
      const double f = kLowest * std::exp(step * (wave + 0.5));
      const double height_of_wave =
          std::sqrt(2 * share * von_karman_spectrum(f) * kTurn * f * f * step);
      const double phase = angle(random);
      numbers.push_back(std::polar(kTurn * f, angle(random)));
      for (int frame = 0; frame < frames; ++frame)
        set(in_time[frame], wave,
            std::polar(height_of_wave, phase + frame * (numbers.back() * wind).real()));
    }
    for (View* view : views) {
      for (int point = 0; point < points; ++point) {
        const Point place = corners_[point] + shift_at(height, view->direction);
        for (int wave = 0; wave < kWaves; ++wave)
          set(in_space[point], wave, std::polar(1.0, (numbers[wave] * place).real()));
      }
      cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, frames, points, 2 * kWaves, 1,
                  in_time[0], 2 * kWaves, in_space[0], 2 * kWaves, 1, view->sky[0], points);
    }
  }
}

std::vector<double> LargeTelescope::wavefront(const View& view, int frame,
                                              std::span<const float> command) const {
  std::vector<double> values(view.sky[frame], view.sky[frame] + corners_.size());
  for (int corner = 0; corner < std::ssize(values); ++corner) {
    for (const auto [i, value] : view.influence[corner]) values[corner] += value * command[i];
  }
  return values;
}

std::vector<float> LargeTelescope::measure(int frame, std::span<const float> command) const {
  std::mt19937 random(frame);
  std::normal_distribution<double> noise(0, kSlopeNoise);
  std::vector<float> measured;
  for (const View& guide : guides_) {
    const std::vector<double> values = wavefront(guide, frame, command);
    for (const auto& weights : kSlopeWeights) {
      for (const std::array<int, 4>& corners : corners_of_) {
        double slope = noise(random);
        for (int i = 0; i < 4; ++i) slope += weights[i] * values[corners[i]];
        measured.push_back(static_cast<float>(slope));
      }
    }
  }
  return measured;
}

double LargeTelescope::variance(int frame, std::span<const float> command) const {
  double sum = 0;
  for (const View& target : targets_) {
    const std::vector<double> values = wavefront(target, frame, command);
    const double piston =
        std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
    for (const double value : values) sum += (value - piston) * (value - piston);
  }
  return sum / static_cast<double>(corners_.size() * targets_.size());
}

}  // namespace davit::sim
