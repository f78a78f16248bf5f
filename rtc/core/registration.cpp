#include "rtc/core/registration.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "rtc/core/simd.h"

namespace davit::rtc {
namespace {

struct Cell {
  int x;
  int y;
};

// Catmull-Rom's weights for the samples at -1, 0, 1 and 2, seen from t in [0, 1).
std::array<double, 4> cubic_weights(double t) {
  return {t * ((2 - t) * t - 1) / 2, (t * t * (3 * t - 5) + 2) / 2, t * ((4 - 3 * t) * t + 1) / 2,
          t * t * (t - 1) / 2};
}

// Outside the pupil, the map continues with the nearest valid subaperture; the first, among equals.
int nearest(const std::vector<Cell>& cells, Cell to) {
  const auto key = [](Cell cell) { return std::pair(cell.y, cell.x); };
  auto found = std::ranges::lower_bound(cells, key(to), {}, key);
  if (found == cells.end() || key(*found) != key(to)) {
    found = std::ranges::min_element(cells, {}, [&](Cell cell) {
      return (cell.x - to.x) * (cell.x - to.x) + (cell.y - to.y) * (cell.y - to.y);
    });
  }
  return static_cast<int>(found - cells.begin());
}

// Adds a x + b y, with each weight, to its column of a panel.
DAVIT_WIDEST void spread_column(const float* x, const float* y, double a, double b,
                                std::span<const int> columns, std::span<const double> weights,
                                float* panel) {
  float mixed[kPanelRows];
  for (int row = 0; row < kPanelRows; ++row)
    mixed[row] = static_cast<float>(a * x[row] + b * y[row]);
  for (std::size_t tap = 0; tap < columns.size(); ++tap) {
    float* out = panel + std::size_t(columns[tap]) * kPanelRows;
    const auto weight = static_cast<float>(weights[tap]);
    for (int row = 0; row < kPanelRows; ++row) out[row] += weight * mixed[row];
  }
}

}  // namespace

Registration::Registration(const Model& model) {
  for (const Sensor& sensor : model.sensors) {
    if (sensor.alignment != Alignment{}) add_points(sensor, static_cast<int>(bias_.size()));
    bias_.insert(bias_.end(), sensor.reference.begin(), sensor.reference.end());
  }
  const std::vector<double> reference = bias_;
  resample({0, model.slopes()}, bias_);
  for (std::size_t i = 0; i < bias_.size(); ++i) bias_[i] -= reference[i];
}

void Registration::add_points(const Sensor& sensor, int first_slope) {
  std::vector<Cell> cells;
  for (int at = 0; at < sensor.grid_x * sensor.grid_y; ++at) {
    if (sensor.valid[at] != 0) cells.push_back({at % sensor.grid_x, at / sensor.grid_x});
  }
  const Alignment& pupil = sensor.alignment;
  const double angle = pupil.rotation * std::numbers::pi / 180;
  const double middle_x = (sensor.grid_x - 1) / 2.0;
  const double middle_y = (sensor.grid_y - 1) / 2.0;
  int slope = first_slope;
  for (const Cell cell : cells) {
    Point point{slope++, sensor.slopes() / 2, std::cos(angle), std::sin(angle), {}, {}};
    const double u = (cell.x - middle_x) * pupil.magnification;
    const double v = (cell.y - middle_y) * pupil.magnification;
    const double x = middle_x + pupil.shift_x + point.cosine * u - point.sine * v;
    const double y = middle_y + pupil.shift_y + point.sine * u + point.cosine * v;
    const Cell corner{static_cast<int>(std::floor(x)), static_cast<int>(std::floor(y))};
    const auto across = cubic_weights(x - corner.x);
    const auto down = cubic_weights(y - corner.y);
    for (int tap = 0; tap < 16; ++tap) {
      point.source[tap] =
          first_slope + nearest(cells, {corner.x - 1 + tap % 4, corner.y - 1 + tap / 4});
      point.weight[tap] = across[tap % 4] * down[tap / 4];
    }
    points_.push_back(point);
  }
}

void Registration::resample(Range slopes, std::span<double> values) const {
  const std::vector<double> before(values.begin(), values.end());
  for (const Point& point : points_) {
    if (point.slope < slopes.first || point.slope >= slopes.end) continue;
    double x = 0;
    double y = 0;
    for (int tap = 0; tap < 16; ++tap) {
      x += point.weight[tap] * before[point.source[tap] - slopes.first];
      y += point.weight[tap] * before[point.source[tap] - slopes.first + point.half];
    }
    values[point.slope - slopes.first] = point.cosine * x + point.sine * y;
    values[point.slope - slopes.first + point.half] = point.cosine * y - point.sine * x;
  }
}

void Registration::slopes(const Plan& plan, std::span<const float> measured,
                          std::span<float> out) const {
  std::vector<double> values(plan.columns());
  for (int column = 0; column < plan.columns(); ++column) {
    values[plan.slope_of[column] - plan.slopes.first] = measured[column];
  }
  resample(plan.slopes, values);
  for (int i = 0; i < plan.columns(); ++i) {
    out[i] = static_cast<float>(values[i] + bias_[plan.slopes.first + i]);
  }
}

void Registration::fold(const float* panel, float* out) const {
  const auto column = [](auto* values, std::size_t slope) { return values + slope * kPanelRows; };
  std::copy_n(panel, bias_.size() * kPanelRows, out);
  for (const Point& point : points_) {
    for (const int slope : {point.slope, point.slope + point.half})
      std::fill_n(column(out, slope), kPanelRows, 0.0F);
  }
  for (const Point& point : points_) {
    const float* x = column(panel, point.slope);
    const float* y = column(panel, point.slope + point.half);
    spread_column(x, y, point.cosine, -point.sine, point.source, point.weight, out);
    spread_column(x, y, point.sine, point.cosine, point.source, point.weight,
                  column(out, point.half));
  }
}

}  // namespace davit::rtc
