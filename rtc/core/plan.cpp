#include "rtc/core/plan.h"

#include <algorithm>
#include <cmath>

#include "rtc/core/arithmetic.h"

namespace davit::rtc {
namespace {

struct Band {
  int sensor;
  Range rows;    // Of subapertures.
  double ready;  // The share of the readout after which it is there.
};

std::vector<Band> bands_in_order(const Model& model, Range sensors) {
  std::vector<Band> bands;
  for (int index = sensors.first; index < sensors.end; ++index) {
    const Sensor& sensor = model.sensors[index];
    const int count = std::min(sensor.blocks, sensor.grid_y);
    for (int band = 0; band < count; ++band) {
      const Range rows = Shard{band, count}.of(sensor.grid_y);
      bands.push_back(
          {index, rows, 1.0 * (sensor.first_y + rows.end * sensor.size) / sensor.height});
    }
  }
  std::ranges::sort(bands, {}, [](const Band& band) { return std::pair(band.ready, band.sensor); });
  return bands;
}

void add_calibration(Plan& plan, const Sensor& sensor, const Tile& tile) {
  for (int y = 0; y < tile.size; ++y) {
    for (int x = 0; x < tile.size * tile.count; ++x) {
      const int at = tile.pixel + y * tile.pitch + x;
      const double floor =
          double{sensor.dark[at]} * sensor.flat[at] + sensor.background[at] + sensor.threshold;
      const float gain = sensor.flat[at] * sensor.weights[at];
      const auto offset = static_cast<float>(-floor * sensor.weights[at]);
      // Calibration files mark a bad pixel with NaN.
      const bool usable = std::isfinite(gain) && std::isfinite(offset);
      plan.gain.push_back(usable ? gain : 0);
      plan.offset.push_back(usable ? offset : 0);
    }
  }
}

void add_row(Plan& plan, const Model& model, int index, int row) {
  const Sensor& sensor = model.sensors[index];
  const auto valid = sensor.valid.begin() + row * sensor.grid_x;
  auto subaperture = static_cast<int>(std::count(sensor.valid.begin(), valid, 1));
  for (int x = 0; x < sensor.grid_x; ++x) {
    if (valid[x] == 0) continue;
    Tile tile{.sensor = index - plan.sensors.first,
              .block = plan.block_count(),
              .pixel = (sensor.first_y + row * sensor.size) * sensor.width + sensor.first_x +
                       x * sensor.size,
              .pitch = sensor.width,
              .size = sensor.size,
              .count = 1,
              .column = static_cast<int>(plan.slope_of.size()),
              .min_flux = static_cast<float>(sensor.min_flux),
              .table = plan.gain.size()};
    while (x + 1 < sensor.grid_x && valid[x + 1] != 0 && tile.count < kTileWidth / tile.size) {
      ++tile.count;
      ++x;
    }
    for (int i = 0; i < tile.count; ++i, ++subaperture) {
      for (const int slope : {subaperture, subaperture + sensor.slopes() / 2}) {
        plan.slope_of.push_back(model.first_slope(index) + slope);
        plan.reference.push_back(sensor.reference[slope]);
      }
    }
    add_calibration(plan, sensor, tile);
    plan.tiles.push_back(tile);
  }
}

}  // namespace

Plan::Plan(const Model& model, Shard rank)
    : sensors(rank.of(static_cast<int>(model.sensors.size()))),
      slopes{model.first_slope(sensors.first), model.first_slope(sensors.end)},
      actuators(model.mirror.actuators()),
      feedback(rank.of(actuators)),
      pixel_type(model.pixel_type) {
  for (const Band& band : bands_in_order(model, sensors)) {
    const auto first_tile = static_cast<int>(tiles.size());
    for (int row = band.rows.first; row < band.rows.end; ++row) {
      add_row(*this, model, band.sensor, row);
    }
    const Range own{first_tile, static_cast<int>(tiles.size())};
    if (own.size() == 0) continue;
    const Tile& last = tiles.back();
    blocks.push_back({last.sensor, last.pixel / last.pitch + last.size, own});
    edges.push_back(static_cast<int>(slope_of.size()));
  }
}

}  // namespace davit::rtc
