#include "rtc/core/neighbours.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "rtc/core/slabs.h"

namespace davit::rtc {
namespace {

using Place = std::array<double, 2>;  // In subapertures.

// A group of 8 x 8 subapertures has kSlabRows slopes. Flatter ones compress less, and taller ones
// leave more work for after the last pixel.
constexpr double kBandHeight = 8;

std::vector<Place> places_of_slopes(const Model& model) {
  std::vector<Place> places;
  for (const Sensor& sensor : model.sensors) {
    for (int axis = 0; axis < (sensor.ready_slopes ? 1 : 2); ++axis) {
      for (int y = 0; y < sensor.grid_y; ++y) {
        for (int x = 0; x < sensor.grid_x; ++x) {
          if (sensor.valid[y * sensor.grid_x + x] != 0) places.push_back({1.0 * x, 1.0 * y});
        }
      }
    }
  }
  return places;
}

std::vector<Place> places_of_actuators(const std::vector<Place>& slopes, const Interaction& d) {
  std::vector<Place> places(d.columns());
  std::vector<double> weights(d.columns());
  for (int row = 0; row < d.rows(); ++row) {
    d.visit_row(row, [&](int column, double value) {
      // The fourth power keeps the noise of a measured D from pulling all to the middle.
      const double weight = value * value * value * value;
      weights[column] += weight;
      for (const int axis : {0, 1}) places[column][axis] += weight * slopes[row][axis];
    });
  }
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (weights[i] > 0) {
      for (double& sum : places[i]) sum /= weights[i];
    } else if (i > 0) {
      places[i] = places[i - 1];
    }
  }
  return places;
}

double extent(std::span<const int> members, std::span<const Place> places, int axis) {
  const auto [least, most] =
      std::ranges::minmax(members, {}, [&](int member) { return places[member][axis]; });
  return places[most][axis] - places[least][axis];
}

// Halves them across their longer side until the parts are small enough.
void bisect(std::span<int> members, std::span<const Place> places, Groups& groups) {
  const int parts = row_groups_for(static_cast<int>(members.size()));
  if (parts <= 1) {
    std::ranges::sort(members);
    if (parts == 1) groups.emplace_back(members.begin(), members.end());
    return;
  }
  const int axis = extent(members, places, 0) >= extent(members, places, 1) ? 0 : 1;
  std::ranges::sort(members, {},
                    [&](int member) { return std::pair(places[member][axis], member); });
  bisect(members.first(parts / 2 * kSlabRows), places, groups);
  bisect(members.subspan(parts / 2 * kSlabRows), places, groups);
}

Groups groups_of_all(std::span<const Place> places) {
  std::vector<int> members(places.size());
  std::iota(members.begin(), members.end(), 0);
  Groups groups;
  bisect(members, places, groups);
  return groups;
}

}  // namespace

Neighbours::Neighbours(const Model& model, const Plan& plan, const Interaction& interaction)
    : slopes(plan.blocks.size()) {
  const std::vector<Place> by_slope = places_of_slopes(model);
  const std::vector<Place> by_actuator = places_of_actuators(by_slope, interaction);
  actuators = groups_of_all(by_actuator);
  feedback =
      groups_of_all(std::span(by_actuator).subspan(plan.feedback.first, plan.feedback.size()));

  std::vector<Place> by_column;
  by_column.reserve(plan.slope_of.size());
  for (const int slope : plan.slope_of) by_column.push_back(by_slope[slope]);
  for (int sensor = 0; sensor < plan.sensors.size(); ++sensor) {
    std::vector<int> band;
    int last = 0;
    for (int block = 0; block < plan.block_count(); ++block) {
      if (plan.blocks[block].sensor != sensor) continue;
      last = block;
      for (int column = plan.edges[block]; column < plan.edges[block + 1]; ++column)
        band.push_back(column);
      if (extent(band, by_column, 1) + 1 < kBandHeight) continue;
      bisect(band, by_column, slopes[block]);
      band.clear();
    }
    bisect(band, by_column, slopes[last]);
  }
}

}  // namespace davit::rtc
