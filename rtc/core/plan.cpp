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
    const int count = sensor.ready_slopes ? 1 : std::min(sensor.blocks, sensor.grid_y);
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
      plan.calibration.gain.push_back(usable ? gain : 0);
      plan.calibration.offset.push_back(usable ? offset : 0);
    }
  }
}

// Without a threshold, noise alone has a centroid. Its pixels under zero add up to 0.4 n sigma, and
// so tell whether the net flux is over five times its own noise, which is sigma sqrt(n).
FluxFloor flux_floor(const Sensor& sensor) {
  const bool automatic = sensor.threshold == 0 && sensor.min_flux == 0;
  return {static_cast<float>(sensor.min_flux),
          automatic ? 1 + 12.5F / static_cast<float>(sensor.size) : 0};
}

void add_ready_slopes(Plan& plan, const Model& model, int index) {
  const Sensor& sensor = model.sensors[index];
  const auto values = static_cast<int>(sensor.valid.size());
  for (int at = 0, slope = 0; at < values;) {
    Tile tile{.sensor = index - plan.sensors.first,
              .block = plan.block_count(),
              .pixel = at,
              .column = static_cast<int>(plan.slope_of.size())};
    for (; at < values && sensor.valid[at] != 0 && tile.count < kTileWidth; ++at, ++tile.count) {
      plan.slope_of.push_back(model.first_slope(index) + slope);
      plan.calibration.reference.push_back(sensor.reference[slope++]);
    }
    if (tile.count > 0) {
      plan.tiles.push_back(tile);
    } else {
      ++at;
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
              .subaperture = plan.subapertures,
              .floor = flux_floor(sensor),
              .table = plan.calibration.gain.size()};
    while (x + 1 < sensor.grid_x && valid[x + 1] != 0 && tile.count < kTileWidth / tile.size) {
      ++tile.count;
      ++x;
    }
    for (int i = 0; i < tile.count; ++i, ++subaperture) {
      for (const int slope : {subaperture, subaperture + sensor.slopes() / 2}) {
        plan.slope_of.push_back(model.first_slope(index) + slope);
        plan.calibration.reference.push_back(sensor.reference[slope]);
      }
    }
    add_calibration(plan, sensor, tile);
    plan.subapertures += tile.count;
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
    const int first_subaperture = subapertures;
    const Sensor& sensor = model.sensors[band.sensor];
    if (sensor.ready_slopes) {
      add_ready_slopes(*this, model, band.sensor);
    } else {
      for (int row = band.rows.first; row < band.rows.end; ++row)
        add_row(*this, model, band.sensor, row);
    }
    const Range own{first_tile, static_cast<int>(tiles.size())};
    if (own.size() == 0) continue;
    const Tile& last = tiles.back();
    const int rows = sensor.ready_slopes ? sensor.height : last.pixel / last.pitch + last.size;
    blocks.push_back({last.sensor, rows, own, {first_subaperture, subapertures}});
    edges.push_back(static_cast<int>(slope_of.size()));
  }
}

float* Plan::copy_flux(int sensor, std::span<const float> measured, float* out) const {
  for (const Block& block : blocks) {
    if (block.sensor != sensor) continue;
    out = std::copy_n(measured.begin() + block.subapertures.first, block.subapertures.size(), out);
  }
  return out;
}

}  // namespace davit::rtc
