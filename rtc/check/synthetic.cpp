#include "rtc/check/synthetic.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>

#include "rtc/core/neighbours.h"

namespace davit::rtc {
namespace {

std::vector<float> uniform(std::size_t count, float least, float most, unsigned seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> spread(least, most);
  std::vector<float> values(count);
  for (float& value : values) value = spread(random);
  return values;
}

Sensor synthetic_sensor(const Dimensions& dimensions, int subapertures, unsigned seed) {
  Sensor sensor;
  const int grid = dimensions.grid > 0
                       ? dimensions.grid
                       : static_cast<int>(std::ceil(2 * std::sqrt(subapertures / 3.14)));
  sensor.grid_x = sensor.grid_y = grid;
  sensor.size = dimensions.pixels;
  sensor.width = sensor.height = grid * sensor.size;
  sensor.blocks = dimensions.blocks;

  std::vector<int> cells(std::size_t(grid) * grid);
  std::iota(cells.begin(), cells.end(), 0);
  std::ranges::sort(cells, {}, [&](int cell) {
    const int x = 2 * (cell % grid) + 1 - grid;
    const int y = 2 * (cell / grid) + 1 - grid;
    return std::pair(x * x + y * y, cell);
  });
  sensor.valid.resize(cells.size());
  for (const int cell : std::span(cells).first(subapertures)) sensor.valid[cell] = 1;

  const std::size_t pixels = std::size_t(sensor.width) * sensor.height;
  sensor.dark = uniform(pixels, 90, 110, seed);
  sensor.flat = uniform(pixels, 0.9F, 1.1F, seed + 1);
  sensor.background = uniform(pixels, 2, 6, seed + 2);
  sensor.weights = uniform(pixels, 0.8F, 1, seed + 3);
  sensor.reference = uniform(2 * std::size_t(subapertures), -0.05F, 0.05F, seed + 4);
  sensor.threshold = 5;
  return sensor;
}

void fill(Packed& packed) {
  const std::vector<float> values = uniform(4099, -1e-3F, 1e-3F, 1);
  const std::size_t count = packed.values.size() / size_of(packed.precision);
  const auto repeat = [&]<class T>(const std::vector<T>& pattern) {
    for (std::size_t at = 0; at < count; at += pattern.size()) {
      std::copy_n(pattern.begin(), std::min(pattern.size(), count - at),
                  packed.values_as<T>() + at);
    }
  };
  if (packed.precision == Precision::fp32) return repeat(values);
  if (packed.precision == Precision::int8) {
    std::vector<std::int8_t> bytes(values.size());
    std::ranges::transform(values, bytes.begin(),
                           [](float value) { return static_cast<std::int8_t>(value * 1e5F); });
    std::ranges::fill(packed.strip_scales, 1e-5F);
    return repeat(bytes);
  }
  std::vector<Half> halves(values.size());
  std::ranges::transform(values, halves.begin(), to_half);
  repeat(halves);
}

}  // namespace

Model synthetic_model(const Dimensions& dimensions) {
  Model model;
  for (int i = 0; i < dimensions.sensors; ++i) {
    const int subapertures = Shard{i, dimensions.sensors}.of(dimensions.slopes / 2).size();
    model.sensors.push_back(synthetic_sensor(dimensions, subapertures, 5 * i));
  }
  model.mirror.safe.resize(dimensions.actuators);
  model.mirror.dead.resize(dimensions.actuators);
  model.mirror.min = -10;
  model.mirror.max = 10;
  model.delay = 0.3;
  return model;
}

std::vector<float> synthetic_image(const Sensor& sensor, unsigned seed) {
  std::vector<float> image = uniform(std::size_t(sensor.width) * sensor.height, 0, 1, seed);
  if (sensor.ready_slopes) return image;
  // Few pixels are bright, so that centroids wander and some pixels fall under the threshold.
  for (float& pixel : image) pixel = std::floor(95 + 4000 * pixel * pixel * pixel * pixel);
  return image;
}

Matrices synthetic_matrices(const Model& model, unsigned seed) {
  const int slopes = model.slopes();
  const int actuators = model.mirror.actuators();
  Matrix r(actuators, slopes);
  Matrix d(slopes, actuators);
  d.values = uniform(d.values.size(), -1, 1, seed);
  // Random columns are nearly orthogonal, so a scaled transpose is nearly an inverse.
  const float scale = -2.5F / static_cast<float>(std::max(slopes, actuators));
  for (int i = 0; i < actuators; ++i) {
    for (int j = 0; j < slopes; ++j) r[i][j] = scale * d[j][i];
  }
  return {std::move(r), d};
}

Matrices tiled_matrices(const Model& model, unsigned seed) {
  const int slopes = model.slopes();
  const int actuators = model.mirror.actuators();
  // Each actuator is seen in one place, and their order is not that of the places.
  Matrix d(slopes, actuators);
  for (int i = 0; i < actuators; ++i) d[(37 * i + 5) % slopes][i] = 1;
  Matrices matrices{Matrix(actuators, slopes), d};
  const Plan plan(model);
  const Neighbours neighbours(model, plan, matrices.interaction);
  const auto fill_tile = [&](const std::vector<int>& rows, const std::vector<int>& columns) {
    for (int rank = std::array{0, 1, 0, 3, 45, 0, 7, 130, 0, 2, 0}[seed++ % 11]; rank > 0; --rank) {
      const std::vector<float> factors = uniform(2 * kSlabRows, -0.04F, 0.04F, 200 * seed + rank);
      for (std::size_t i = 0; i < rows.size(); ++i) {
        float* row = matrices.reconstructor[rows[i]];
        for (std::size_t j = 0; j < columns.size(); ++j)
          row[plan.slope_of[columns[j]]] += factors[i] * factors[kSlabRows + j];
      }
    }
  };
  for (const Groups& stage : neighbours.slopes) {
    for (const std::vector<int>& columns : stage) {
      for (const std::vector<int>& rows : neighbours.actuators) fill_tile(rows, columns);
    }
  }
  return matrices;
}

Folded synthetic_folded(const Plan& plan, Precision precision) {
  Folded folded(plan, precision);
  fill(folded.reconstructor);
  fill(folded.feedback);
  return folded;
}

}  // namespace davit::rtc
